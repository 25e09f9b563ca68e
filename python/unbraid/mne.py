"""Fits, labels and cleans MNE's recordings, and gives MNE's own ICA object."""

import logging
import re
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from ._artefacts import Selection
from ._data import Array
from ._mne_ica import TOO_MANY, channels_for, ica_of, in_mne_units, type_scales
from ._mne_samples import (
    LEADS,
    Samples,
    Thresholds,
    check_recording,
    lead_names,
    positions_of,
    project,
    reject_windows,
    samples_of,
    transform,
    units_of,
)
from ._model import Model, ModelLike, as_model, as_whole_model
from ._report import Report
from ._separator import Separator, _separator_of

__all__ = ["clean", "fit_ica", "report", "to_ica"]

# Below this many Hz, these types hold drift. In others, such as fNIRS, the signal lives there.
_HIGHPASS = 1.0
_BRAIN_TYPES = {"eeg", "csd", "mag", "grad", "ecog", "seeg", "dbs"}
_DRIFTING_TYPES = {*_BRAIN_TYPES, "ref_meg", *LEADS}

# Hz: the least that the library labels.
_SLOWEST_LABELLED = 20

# The types' scales and the principal components come from about this many samples, in pieces that
# are long against the high-pass.
_SUMMARY_SAMPLES = 200_000
_SUMMARY_SECONDS = 30

# The fit's notes that cast doubt on its result.
_DOUBTS = re.compile("cannot be told apart|too few|unreliable")


@dataclass
class _Table:
    """Named signals, as the Separator takes a DataFrame."""

    values: Array
    columns: list[str]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.values, dtype)


def fit_ica(
    inst: Any,
    n_components: int | float | None = None,
    *,
    picks: Any = None,
    start: int | float | None = None,
    stop: int | float | None = None,
    decim: int | None = None,
    reject: Thresholds | None = None,
    flat: Thresholds | None = None,
    tstep: float = 2.0,
    reject_by_annotation: bool = True,
    noise_cov: Any = None,
    allow_ref_meg: bool = False,
    verbose: bool | str | int | None = None,
    **parameters: Any,
) -> Any:
    """A fitted ``mne.preprocessing.ICA`` for Raw or Epochs, which are left as they are.

    The named arguments are those of ``ICA`` and ``ICA.fit``, and `parameters` are the
    `Separator`'s. EEG and MEG that are not high-passed at 1 Hz yet are so for the fit alone;
    ``highpass=0`` turns that off. The result's `labels_` list the artefacts, and its `separator_`
    gives their reasons, the states and the report.
    """
    check_recording(inst, "fit_ica")
    info = _picked_info(inst.info, picks, allow_ref_meg)
    raw = isinstance(inst, mne.io.BaseRaw)
    step = 1 if decim is None else decim
    if not isinstance(step, int | np.integer) or step < 1:
        raise ValueError(f"decim must be a whole number, 1 or more, not {decim!r}")
    if not raw and any(option is not None for option in (start, stop, reject, flat)):
        raise ValueError("start, stop, reject and flat are for Raw; use Epochs.crop and drop_bad")
    span = slice(_sample_at(inst, start), _sample_at(inst, stop))

    def read(names: list[str], **thresholds: Any) -> Samples:
        samples = samples_of(inst, names, span, step, reject_by_annotation)
        if thresholds:
            reject_windows(samples, info, **thresholds)
        return samples.decimated(step) if raw else samples

    with nullcontext() if verbose is None else mne.use_log_level(verbose):
        samples = read(info["ch_names"], reject=reject or {}, flat=flat or {}, seconds=tstep)
        project(samples.values, info)
        parameters = _with_defaults(parameters, info, step)
        covariance = _covariance(samples, parameters["rate"], parameters["highpass"])
        whitener = _whitener(covariance, info, noise_cov)
        matrix = whitener if whitener.ndim == 2 else np.diag(1 / whitener)
        covariance = matrix @ covariance @ matrix.T
        separator = Separator(_source_count(n_components, covariance), **parameters)
        subspace = np.eye(len(matrix))
        if noise_cov is not None and separator.n_components:  # the library would choose its own
            axes = np.linalg.eigh(covariance)[1][:, -separator.n_components :]
            subspace = axes @ axes.T
        separator = _fit(separator, samples, matrix, subspace, info)
        if _holds_brain(info) and parameters["rate"] >= _SLOWEST_LABELLED:
            found = {kind: names for kind in LEADS if (names := lead_names(inst.info, kind))}
            leads = {kind: _Table(read(names).values, names) for kind, names in found.items()}
            separator.label(samples.values, samples.lengths, unusable=samples.unusable, **leads)
        _tell(separator.model_)

    options = {"noise_cov": noise_cov, "allow_ref_meg": allow_ref_meg}
    ica = ica_of(separator.model_, info, np.arange(info["nchan"]), whitener, covariance, **options)
    ica.current_fit = "raw" if raw else "epochs"
    limits = reject or getattr(inst, "reject", None) or {}
    ica.reject_ = {kind: float(most) for kind, most in limits.items() if not callable(most)} or None
    ica.separator_ = separator
    return ica


def to_ica(model: ModelLike, info: Any, *, units: str | Iterable[str] | None = None) -> Any:
    """An ``mne.preprocessing.ICA`` in MNE's units, from any model that has a mixing matrix.

    `model` is a model file, a `Model` or a fitted `Separator`, and `info` that of a recording with
    its channels. `units`, such as "uV", are the model's own, for one that does not record them.
    """
    model, picks = _for_recording(model, info, units)
    rows = np.argsort(picks)
    info = mne.pick_info(info, sorted(picks), verbose="error")
    patterns = model.mixing[rows]
    # One scale for each unit, as the model had when its sources were chosen.
    scale = type_scales((patterns**2).sum(axis=1), units_of(info))
    patterns = patterns / scale[:, None]
    ica = ica_of(model, info, rows, scale, patterns @ patterns.T)
    ica.separator_ = _separator_of(model, {})
    return ica


def clean(model: Any, inst: Any, remove: Selection, *, when: str = "always") -> Any:
    """A copy of Raw or Epochs less some sources, by number or label, as in `Separator.clean`.

    `model` is as for `to_ica`, or an ICA from it or from `fit_ica`. EOG, ECG and EMG channels stay
    as recorded.
    """
    separator, names, samples = _prepared(model, inst, "clean")
    values = separator.clean(samples.values, remove, when=when, lengths=samples.lengths).T
    cleaned = inst.copy().load_data()
    if isinstance(inst, mne.BaseEpochs):
        values = values.reshape(len(names), len(cleaned), -1).transpose(1, 0, 2)
    types = inst.get_channel_types(names)
    rows = [row for row, kind in enumerate(types) if kind not in LEADS] or list(range(len(names)))
    picks = [inst.ch_names.index(names[row]) for row in rows]
    return cleaned.apply_function(
        lambda _: values[..., rows, :], picks=picks, channel_wise=False, verbose="error"
    )


def report(model: Any, inst: Any, *, title: str | None = None) -> Report:
    """The page on a model's sources in Raw or Epochs, with its EOG and ECG as references."""
    separator, _, samples = _prepared(model, inst, "report")
    names = lead_names(inst.info, "eog") + lead_names(inst.info, "ecg")
    references: Any = _Table(samples_of(inst, names).values, names) if names else None
    options = {"title": title, "references": references, "unusable": samples.unusable}
    return separator.report(samples.values, samples.lengths, **options)


def _for_recording(model: ModelLike, info: Any, units: Any = None) -> tuple[Model, list[int]]:
    whole = as_whole_model(model)
    picks = channels_for(whole, info)
    return in_mne_units(whole, mne.pick_info(info, picks, verbose="error"), units), picks


def _prepared(model: Any, inst: Any, caller: str) -> tuple[Separator, list[str], Samples]:
    check_recording(inst, caller)
    given = getattr(model, "separator_", model)
    converted, picks = _for_recording(given, inst.info)
    names = [inst.ch_names[pick] for pick in picks]
    parameters = {"rate": inst.info["sfreq"], "threads": getattr(given, "threads", None)}
    return _separator_of(converted, parameters), names, samples_of(inst, names)


def _picked_info(info: Any, picks: Any, allow_ref_meg: bool) -> Any:
    """The chosen channels, in the recording's order, which ICA.apply relies on."""
    blank = mne.EvokedArray(np.zeros((info["nchan"], 1)), info, verbose="error")
    blank.pick("data" if picks is None else picks, exclude="bads", verbose="error")
    types = dict(zip(blank.ch_names, blank.get_channel_types(), strict=True))
    chosen = [
        index
        for index, name in enumerate(info["ch_names"])
        if name in types and (allow_ref_meg or types[name] != "ref_meg")
    ]
    return mne.pick_info(info, chosen, verbose="error")


def _sample_at(raw: Any, time: int | float | None) -> int | None:
    """An int counts samples, and a float seconds."""
    if time is None or isinstance(time, int | np.integer):
        return time
    return int(raw.time_as_index(time)[0])


def _holds_brain(info: Any) -> bool:
    return not _BRAIN_TYPES.isdisjoint(info.get_channel_types())


def _with_defaults(parameters: dict[str, Any], info: Any, step: int) -> dict[str, Any]:
    rate = parameters.get("rate", info["sfreq"] / step)
    drifts = info["highpass"] < _HIGHPASS and set(info.get_channel_types()) <= _DRIFTING_TYPES
    # A recording of slow potentials would have nothing left.
    filtered = drifts and min(info["lowpass"], rate / 2) >= 10 * _HIGHPASS
    defaults: dict[str, Any] = {"rate": rate, "highpass": _HIGHPASS if filtered else None}
    timeless = parameters.get("model", "auto") in ("auto", "independent")
    if _holds_brain(info) and timeless and not parameters.get("order"):
        defaults["structure"] = "densities"
    if (init := parameters.get("init")) is not None:
        start = as_model(init)
        if start.channel_units is not None and start.n_channels == info["nchan"]:
            parameters = parameters | {"init": start.with_sensors(units_of(info))}
    return defaults | parameters


def _covariance(samples: Samples, rate: float, highpass: float | None) -> Array:
    """Of what the fit sees. The filter is MNE's, so that components count as they do there."""
    length = int(np.ceil(_SUMMARY_SECONDS * rate))
    pieces = [
        piece
        for run in samples.runs()
        for piece in np.array_split(samples.values[run], max((run.stop - run.start) // length, 1))
    ]
    total = sum(map(len, pieces))
    if total < 2:
        raise ValueError("nothing to fit: the samples are all rejected, annotated as bad or NaN")
    pieces = pieces[:: max(total // _SUMMARY_SAMPLES, 1)]
    if highpass:
        pieces = [
            mne.filter.filter_data(piece.T, rate, highpass, None, verbose="error").T
            for piece in pieces
        ]
    return np.atleast_2d(np.cov(np.vstack(pieces), rowvar=False))


def _whitener(covariance: Array, info: Any, noise_cov: Any) -> Array:
    """A scale for each channel, which is that of its type; or a matrix that whitens the noise."""
    if noise_cov is None:
        return type_scales(covariance.diagonal(), info.get_channel_types())
    return np.asarray(mne.cov.compute_whitener(noise_cov, info, picks=info["ch_names"])[0])


def _source_count(n_components: int | float | None, covariance: Array) -> int | None:
    if isinstance(n_components, float | np.floating):
        if not 0 < n_components < 1:
            raise ValueError(f"a share of the variance is between 0 and 1, not {n_components}")
        explained = np.cumsum(np.linalg.eigvalsh(covariance)[::-1])
        return int(np.searchsorted(explained, n_components * explained[-1])) + 1
    if n_components is not None and n_components > len(covariance):
        raise ValueError(TOO_MANY)
    return n_components


def _fit(
    separator: Separator, samples: Samples, whitener: Array, subspace: Array, info: Any
) -> Separator:
    """Fits whitened channels, so that each type has its say in a reduction, after the
    projector `subspace`. The model, and the samples afterwards, are in the recording's units."""
    forward = subspace @ whitener
    uniform = np.array_equal(forward, forward[0, 0] * np.eye(len(forward)))
    whitened = not uniform and separator.init is None
    if whitened:
        transform(samples.values, forward)
    names = info["ch_names"]
    separator.fit(
        samples.values, lengths=samples.lengths, unusable=samples.unusable, channel_names=names
    )
    model = separator.model_
    content = model.to_dict()
    if whitened:
        # The columns differ by many decades, which the pseudo-inverse must not take for a low rank.
        sizes = np.linalg.norm(whitener, axis=0)
        inverse = np.linalg.pinv(whitener / sizes, 1e-10) / sizes[:, None]
        transform(samples.values, inverse)
        content["mean"] = inverse @ model.mean
        content["mixing"] = inverse @ model.mixing
        content["unmixing"] = model.unmixing @ forward
        if model.noise_covariance is not None:
            content["noise_covariance"] = inverse @ model.noise_covariance @ inverse.T
        content["fit"]["log_likelihood"] = None
    if model.highpass:
        content["mean"] = np.zeros(len(names))  # as in the ICA
    model = as_model(content).with_sensors(units_of(info), positions_of(info))
    return _separator_of(model, separator.get_params(deep=False))


def _tell(model: Model) -> None:
    logger = logging.getLogger("mne")
    for note in model.notes:
        if _DOUBTS.search(note) and logger.isEnabledFor(logging.WARNING):
            warnings.warn(note, RuntimeWarning, stacklevel=3)
        else:
            logger.info(note)
    for index, label in enumerate(model.labels or ()):
        if label.name != "other":
            logger.info(f"Component {index}: {label.name} ({label.confidence:.2f}): {label.reason}")
