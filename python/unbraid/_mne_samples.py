"""MNE's recordings as the arrays, segments and sensors that the library takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF

from ._data import Array

Thresholds = Mapping[str, float | Callable[[Array], tuple[bool, Any]]]

# Annotations that mark a jump in time: MNE's own, and EEGLAB's.
_BOUNDARIES = ("bad", "edge", "boundary")

_UNITS = {FIFF.FIFF_UNIT_V: "V", FIFF.FIFF_UNIT_T: "T", FIFF.FIFF_UNIT_T_M: "T/m"}

# Metres in MNE's head frame: the usual centre of a head.
_CENTRE = np.array([0, 0, 0.04])

# The types of channel that only accompany EEG or MEG.
LEADS = ("eog", "ecg", "emg")


@dataclass
class Samples:
    values: Array  # samples x channels; a copy of our own
    starts: Array  # per sample: a segment starts here
    unusable: Array  # per sample

    @property
    def lengths(self) -> Array:
        return np.diff([0, *np.flatnonzero(self.starts[1:]) + 1, len(self.starts)])

    def decimated(self, step: int) -> "Samples":
        segments = np.cumsum(self.starts)[::step]
        starts = np.diff(segments, prepend=0) > 0
        return Samples(self.values[::step], starts, self.unusable[::step])

    def runs(self) -> Iterator[slice]:
        """The stretches of usable, finite samples that no boundary cuts."""
        good = ~self.unusable & np.isfinite(self.values).all(axis=1)
        cuts = np.flatnonzero(self.starts[1:] | (good[1:] != good[:-1])) + 1
        for first, end in zip([0, *cuts], [*cuts, len(good)], strict=True):
            if first < end and good[first]:
                yield slice(first, end)


def check_recording(inst: Any, caller: str) -> None:
    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"{caller} takes Raw or Epochs, not {type(inst).__name__}")


def samples_of(
    inst: Any,
    names: list[str],
    span: slice = slice(None),
    step: int = 1,
    reject_by_annotation: bool = True,
) -> Samples:
    """`span` cuts a Raw, and `step` thins each epoch."""
    if isinstance(inst, mne.io.BaseRaw):
        return _raw_samples(inst, names, span, reject_by_annotation)
    values = inst.get_data(names, copy=False)[:, :, ::step]
    count, channels, length = values.shape
    if count == 0:
        raise ValueError("there are no epochs to fit: all were dropped")
    starts = np.arange(count * length) % length == 0
    joined = values.transpose(1, 0, 2).copy().reshape(channels, -1)
    return Samples(joined.T, starts, np.zeros_like(starts))


def _raw_samples(raw: Any, names: list[str], span: slice, reject_by_annotation: bool) -> Samples:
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
    picks = mne.pick_channels(raw.ch_names, names, ordered=True)
    return Samples(raw.get_data(picks, first, end).T, starts[span], unusable[span])


def reject_windows(
    samples: Samples, info: Any, reject: Thresholds, flat: Thresholds, seconds: float
) -> None:
    """As in MNE, a threshold is a range from peak to peak, or a function of a type's channels."""
    if unknown := {*reject, *flat} - set(mne.io.get_channel_type_constants(include_defaults=True)):
        raise ValueError(f"reject and flat take channel types, not {sorted(unknown)}")
    if not seconds > 0:
        raise ValueError(f"tstep must be a number of seconds above 0, not {seconds!r}")
    types = np.array(info.get_channel_types())
    tests = [
        (types == kind, limit, fails)
        for thresholds, fails in ((reject, np.greater), (flat, np.less))
        for kind, limit in thresholds.items()
        if kind in types
    ]
    length = int(np.ceil(seconds * info["sfreq"]))
    for first in range(0, len(samples.values) if tests else 0, length):
        window = slice(first, first + length)
        usable = samples.values[window][~samples.unusable[window]].T
        samples.unusable[window] |= usable.size > 0 and any(
            limit(usable[rows])[0]
            if callable(limit)
            else fails(np.ptp(usable[rows], axis=1), limit).any()
            for rows, limit, fails in tests
        )


def transform(values: Array, matrix: Array) -> None:
    """Multiplies each sample by a square matrix, in place."""
    for block in np.array_split(values, len(values) // 8192 + 1):
        block[:] = block @ matrix.T


def project(values: Array, info: Any) -> None:
    """ICA applies the active projectors to its own channels, so the fit must see the same."""
    active = [mne.Projection(**{**p, "active": False}) for p in info["projs"] if p["active"]]
    if active:
        plain = mne.create_info(info["ch_names"], info["sfreq"], info.get_channel_types())
        identity = mne.EvokedArray(np.eye(info["nchan"]), plain, verbose="error")
        identity.add_proj(active, verbose="error").apply_proj(verbose="error")
        transform(values, identity.data)


def lead_names(info: Any, kind: str) -> list[str]:
    types = zip(info["ch_names"], info.get_channel_types(), strict=True)
    return [name for name, found in types if found == kind and name not in info["bads"]]


def units_of(info: Any) -> list[str]:
    return [_UNITS.get(channel["unit"], "") for channel in info["chs"]]


def positions_of(info: Any) -> Array:
    """From the centre of a sphere through the electrodes, or of one through the MEG sensors."""
    places = np.array([channel["loc"][:3] for channel in info["chs"]])
    types = np.array(info.get_channel_types())
    known = np.isfinite(places).all(axis=1) & places.any(axis=1)
    meg, eeg = known & np.isin(types, ("mag", "grad")), known & np.isin(types, ("eeg", "csd"))
    if info["dev_head_t"] is not None and meg.any():
        places[meg] = mne.transforms.apply_trans(info["dev_head_t"], places[meg])
    positions = np.full_like(places, np.nan)
    for group in (group for group in (meg, eeg) if group.any()):
        near = places[group] - _CENTRE
        squares = (near**2).sum(axis=1)
        # Along a direction that the sensors hardly span, the usual centre stands.
        shift = np.linalg.lstsq(2 * (near - near.mean(0)), squares - squares.mean(), rcond=0.1)[0]
        positions[group] = near - shift
    return positions
