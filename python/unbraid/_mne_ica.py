"""A model as MNE's ICA."""

import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.preprocessing import ICA, read_ica

from ._data import Array
from ._mne_samples import positions_of, units_of
from ._model import Model

TOO_MANY = "an ICA cannot hold more sources than channels; use unbraid.Separator"

# The keys of ICA.labels_ that MNE's find_bads_* and mne-icalabel use.
_LABEL_KEYS = {
    "eyes": "eog",
    "heart": "ecg",
    "muscle": "muscle",
    "mains": "line_noise",
    "channel": "ch_noise",
}

# Volts. An EEG's deviation is within a factor of 30 of this, which tells its unit from the next.
_USUAL_EEG = 3e-5
_VOLTS = {"V": 1.0, "mV": 1e-3, "uV": 1e-6}


def channels_for(model: Model, info: Any) -> list[int]:
    """The index in `info` of each of the model's channels."""
    if (names := model.channel_names) is not None:
        if missing := [name for name in names if name not in info["ch_names"]]:
            raise ValueError(f"the recording lacks the model's channels {missing}")
        return [info["ch_names"].index(name) for name in names]
    data = mne.pick_types(info, meg=True, eeg=True, ref_meg=False, exclude="bads")
    for picks in (range(info["nchan"]), data):
        if len(picks) == model.n_channels:
            return list(picks)
    raise ValueError(
        f"the model has {model.n_channels} channels with no names, but the recording has "
        f"{info['nchan']}, of which {len(data)} are good EEG or MEG: pick the model's"
    )


def in_mne_units(model: Model, info: Any, units: str | Iterable[str] | None) -> Model:
    """`info` has the model's channels. `units` are the model's, if it does not know them."""
    model = model if units is None else model.with_sensors(units)
    ours = units_of(info)
    known = np.array([bool(unit) for unit in model.channel_units or [""] * len(ours)])
    unsure = ~known & (np.array(ours) == "V")
    if (eeg := unsure & (np.array(info.get_channel_types()) == "eeg")).any():
        size = np.median(np.linalg.norm(model.mixing[eeg], axis=1)) or _USUAL_EEG
        unit = min(_VOLTS, key=lambda unit: abs(np.log(size * _VOLTS[unit] / _USUAL_EEG)))
        if unit != "V":
            advice = f"the model has no units, and by its size is taken to be in {unit}: give units"
            warnings.warn(advice, RuntimeWarning, stacklevel=3)
            model = model.with_sensors([unit if flag else "" for flag in unsure])
    return model.with_sensors(ours, positions_of(info))


def type_scales(variances: Array, kinds: Iterable[str]) -> Array:
    """For each channel, the deviation of those of its kind."""
    types = np.array(list(kinds))
    return np.sqrt([variances[types == kind].mean() or 1 for kind in types])


def ica_of(
    model: Model, info: Any, rows: Array, whitener: Array, covariance: Array, **options: Any
) -> Any:
    """`rows` are the model's channels in the order of `info`. `whitener` is a scale to divide each
    by, or with a `noise_cov` among the options a matrix; `covariance` is of what it gives.

    An ICA holds an orthonormal basis of all the channels, whose first rows span the sources'
    patterns, and a square matrix on those. ICA.apply keeps what lies along the other rows.
    """
    count = model.n_sources
    if count > model.n_channels:
        raise ValueError(TOO_MANY)
    matrix = whitener if whitener.ndim == 2 else np.diag(1 / whitener)
    patterns = matrix @ model.mixing[rows]
    axes = np.linalg.svd(patterns)[0]
    for part in (axes[:, :count], axes[:, count:]):
        part[:] = part @ np.linalg.eigh(part.T @ covariance @ part)[1][:, ::-1]
    ica = ICA(**options)
    ica.current_fit = "raw"
    ica.pre_whitener_ = whitener.reshape(len(whitener), -1)
    # As when MNE fits a filtered copy: the offsets of the unfiltered one belong to no source.
    ica.pca_mean_ = np.zeros(len(rows)) if model.highpass else matrix @ model.mean[rows]
    ica.pca_components_ = axes.T
    ica.pca_explained_variance_ = np.sum(axes * (covariance @ axes), axis=0).clip(0)
    ica.unmixing_matrix_ = np.linalg.inv(axes[:, :count].T @ patterns)
    ica.n_components = count if count > 1 else None  # ICA refuses to be asked for one
    ica.n_samples_ = model.n_samples
    ica.n_iter_ = model.iterations
    ica.reject_ = None
    ica.method = "unbraid"
    ica.fit_params = {"model": model.kind}
    ica = _completed(ica, info)
    ica.noise_cov = options.get("noise_cov")
    if (labels := model.labels) is not None:
        for name, key in _LABEL_KEYS.items():
            ica.labels_[key] = [index for index, label in enumerate(labels) if label.name == name]
    return ica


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
