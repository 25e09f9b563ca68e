"""Fits MNE's recordings, and gives MNE's own ICA object."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.preprocessing import ICA, read_ica

from ._data import Array
from ._model import Model, as_model
from ._separator import Separator, _separator_of

__all__ = ["fit_ica"]

# Annotations that mark a jump in time: MNE's own, and EEGLAB's.
_BOUNDARIES = ("bad", "edge", "boundary")

# Below this many Hz, these types hold drift. In others, such as fNIRS, the signal lives there.
_HIGHPASS = 1.0
_DRIFTING_TYPES = {"eeg", "csd", "mag", "grad", "ref_meg", "ecog", "seeg", "dbs", "eog"}

# Enough samples for the channel types' scales and the order of the principal components.
_SUMMARY_SAMPLES = 20_000

# Seconds over which `reject` and `flat` measure a raw recording, as in MNE.
_REJECTION_WINDOW = 2.0

_TOO_MANY = "an ICA cannot hold more sources than channels; use unbraid.Separator"


@dataclass
class _Samples:
    values: Array  # samples x channels; a copy of our own
    starts: Array  # per sample: a segment starts here
    unusable: Array  # per sample


def fit_ica(
    inst: Any,
    n_components: int | float | None = None,
    *,
    picks: Any = None,
    start: int | float | None = None,
    stop: int | float | None = None,
    decim: int | None = None,
    reject: Mapping[str, float] | None = None,
    flat: Mapping[str, float] | None = None,
    reject_by_annotation: bool = True,
    allow_ref_meg: bool = False,
    **parameters: Any,
) -> Any:
    """A fitted ``mne.preprocessing.ICA`` for Raw or Epochs, which are left as they are.

    The named arguments are those of ``ICA`` and ``ICA.fit``, and `parameters` are the
    `Separator`'s. EEG and MEG that are not high-passed at 1 Hz yet are so for the fit alone;
    ``highpass=0`` turns that off. The result's `separator_` gives the states and the report.
    """
    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"fit_ica takes Raw or Epochs, not {type(inst).__name__}")
    info = _picked_info(inst.info, picks, allow_ref_meg)
    step = 1 if decim is None else decim
    if not isinstance(step, int | np.integer) or step < 1:
        raise ValueError(f"decim must be a whole number, 1 or more, not {decim!r}")
    if isinstance(inst, mne.io.BaseRaw):
        span = slice(_sample_at(inst, start), _sample_at(inst, stop))
        samples = _raw_samples(inst, info, span, reject_by_annotation)
        _reject_windows(samples, info, reject or {}, flat or {})
        samples = _decimated(samples, step)
    elif any(option is not None for option in (start, stop, reject, flat)):
        raise ValueError("start, stop, reject and flat are for Raw; use Epochs.crop and drop_bad")
    else:
        samples = _epoch_samples(inst, info, step)
    _project(samples.values, info)

    scale, covariance = _summary(samples, info)
    sources = _source_count(n_components, covariance)
    parameters = {"rate": info["sfreq"] / step, **parameters}
    parameters.setdefault("highpass", _default_highpass(info, parameters["rate"]))
    separator = _fit(Separator(sources, **parameters), samples, scale, info)

    ica = ICA(allow_ref_meg=allow_ref_meg)
    ica.current_fit = "raw" if isinstance(inst, mne.io.BaseRaw) else "epochs"
    ica.reject_ = dict(reject or getattr(inst, "reject", None) or {}) or None
    _describe(ica, separator.model_, scale, covariance)
    ica = _completed(ica, info)
    ica.separator_ = separator
    return ica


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


def _raw_samples(raw: Any, info: Any, span: slice, reject_by_annotation: bool) -> _Samples:
    starts, unusable = np.zeros((2, raw.n_times), bool)
    notes = raw.annotations
    onsets = notes.onset - raw.first_time
    firsts, ends = (
        raw.time_as_index(times, use_rounding=True).clip(0)
        for times in (onsets, onsets + notes.duration)
    )
    for description, first, end in zip(notes.description, firsts, ends, strict=True):
        bad = description.lower().startswith("bad")
        if bad and reject_by_annotation:
            unusable[first:end] = True
        if description.lower().startswith(_BOUNDARIES) and (not bad or first == end):
            starts[first : first + 1] = True
    first, end, _ = span.indices(raw.n_times)
    # An array of picks gives a copy, where a slice of channels might not.
    picks = mne.pick_channels(raw.ch_names, info["ch_names"], ordered=True)
    return _Samples(raw.get_data(picks, first, end).T, starts[span], unusable[span])


def _epoch_samples(epochs: Any, info: Any, step: int) -> _Samples:
    values = epochs.get_data(info["ch_names"], copy=False)[:, :, ::step]
    count, channels, length = values.shape
    if count == 0:
        raise ValueError("there are no epochs to fit: all were dropped")
    starts = np.arange(count * length) % length == 0
    joined = values.transpose(1, 0, 2).copy().reshape(channels, -1)
    return _Samples(joined.T, starts, np.zeros_like(starts))


def _reject_windows(
    samples: _Samples, info: Any, reject: Mapping[str, float], flat: Mapping[str, float]
) -> None:
    if not reject and not flat:
        return
    if unknown := {*reject, *flat} - set(mne.io.get_channel_type_constants(include_defaults=True)):
        raise ValueError(f"reject and flat take channel types, not {sorted(unknown)}")
    types = info.get_channel_types()
    most = np.array([reject.get(kind, np.inf) for kind in types])
    least = np.array([flat.get(kind, 0) for kind in types])
    length = int(np.ceil(_REJECTION_WINDOW * info["sfreq"]))
    for first in range(0, len(samples.values), length):
        window = slice(first, first + length)
        usable = samples.values[window][~samples.unusable[window]]
        if len(usable) > 0:
            spread = np.ptp(usable, axis=0)
            samples.unusable[window] |= ((spread > most) | (spread < least)).any()


def _decimated(samples: _Samples, step: int) -> _Samples:
    segments = np.cumsum(samples.starts)[::step]
    starts = np.diff(segments, prepend=0) > 0
    return _Samples(samples.values[::step], starts, samples.unusable[::step])


def _project(values: Array, info: Any) -> None:
    """ICA applies the active projectors to its own channels, so the fit must see the same."""
    active = [mne.Projection(**{**p, "active": False}) for p in info["projs"] if p["active"]]
    if not active:
        return
    plain = mne.create_info(info["ch_names"], info["sfreq"], info.get_channel_types())
    identity = mne.EvokedArray(np.eye(info["nchan"]), plain, verbose="error")
    projector = identity.add_proj(active, verbose="error").apply_proj(verbose="error").data
    for block in np.array_split(values, len(values) // 8192 + 1):
        block[:] = block @ projector.T


def _summary(samples: _Samples, info: Any) -> tuple[Array, Array]:
    """A scale for each channel, which is that of its type, and the scaled channels' covariance."""
    usable = np.flatnonzero(~samples.unusable)
    # Drawn at random, as even steps could fall in with the mains or the epochs.
    count = min(len(usable), _SUMMARY_SAMPLES)
    values = samples.values[np.sort(np.random.default_rng(0).choice(usable, count, replace=False))]
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < 2:
        raise ValueError("nothing to fit: the samples are all rejected, annotated as bad or NaN")
    covariance = np.atleast_2d(np.cov(values, rowvar=False))
    types = np.array(info.get_channel_types())
    scale = np.sqrt([covariance.diagonal()[types == kind].mean() or 1 for kind in types])
    return scale, covariance / np.outer(scale, scale)


def _source_count(n_components: int | float | None, covariance: Array) -> int | None:
    if isinstance(n_components, float):
        if not 0 < n_components < 1:
            raise ValueError(f"a share of the variance is between 0 and 1, not {n_components}")
        explained = np.cumsum(np.linalg.eigvalsh(covariance)[::-1])
        return int(np.searchsorted(explained, n_components * explained[-1])) + 1
    if n_components is not None and n_components > len(covariance):
        raise ValueError(_TOO_MANY)
    return n_components


def _default_highpass(info: Any, rate: float) -> float | None:
    drifts = info["highpass"] < _HIGHPASS and set(info.get_channel_types()) <= _DRIFTING_TYPES
    # A recording of slow potentials would have nothing left.
    return _HIGHPASS if drifts and min(info["lowpass"], rate / 2) >= 10 * _HIGHPASS else None


def _fit(separator: Separator, samples: _Samples, scale: Array, info: Any) -> Separator:
    """Fits with the channel types on one scale, so that each has its say in a reduction."""
    lengths = np.diff([0, *np.flatnonzero(samples.starts[1:]) + 1, len(samples.starts)])
    rescaled = np.ptp(scale) > 0 and separator.init is None
    if rescaled:
        samples.values /= scale
    separator.fit(
        samples.values, lengths=lengths, unusable=samples.unusable, channel_names=info["ch_names"]
    )
    if not rescaled:
        return separator
    model = separator.model_
    content = model.to_dict() | {
        "mean": model.mean * scale,
        "mixing": model.mixing * scale[:, None],
        "unmixing": model.unmixing / scale,
    }
    if model.noise_covariance is not None:
        content["noise_covariance"] = model.noise_covariance * np.outer(scale, scale)
    content["fit"]["log_likelihood"] = None
    return _separator_of(as_model(content), separator.get_params(deep=False))


def _describe(ica: Any, model: Model, scale: Array, covariance: Array) -> None:
    """Sets the public attributes of a fitted ICA.

    It holds an orthonormal basis of all the channels, whose first rows span the sources' patterns,
    and a square matrix on those. ICA.apply keeps what lies along the other rows.
    """
    count = model.n_sources
    if count > model.n_channels:
        raise ValueError(_TOO_MANY)
    patterns = model.mixing / scale[:, None]
    axes = np.linalg.svd(patterns)[0]
    for part in (axes[:, :count], axes[:, count:]):
        part[:] = part @ np.linalg.eigh(part.T @ covariance @ part)[1][:, ::-1]
    ica.pre_whitener_ = scale[:, None]
    ica.pca_mean_ = model.mean / scale
    ica.pca_components_ = axes.T
    ica.pca_explained_variance_ = np.sum(axes * (covariance @ axes), axis=0).clip(0)
    ica.unmixing_matrix_ = np.linalg.inv(axes[:, :count].T @ patterns)
    ica.n_components = count if count > 1 else None  # ICA refuses to be asked for one
    ica.n_samples_ = model.n_samples
    ica.n_iter_ = model.iterations
    ica.method = "unbraid"
    ica.fit_params = {"model": model.kind}


def _completed(ica: Any, info: Any) -> Any:
    """read_ica is the one public way to have MNE derive the rest, private attributes too."""
    ica.ch_names = [str(index) for index in range(info["nchan"])]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "unbraid-ica.fif")
        ica.save(path, verbose="error")
        ica = read_ica(path, verbose="error")
    # These skip the file, which would round positions and projectors to single precision.
    ica.info, ica.ch_names = info, info["ch_names"]
    return ica
