"""Recordings in files, through the readers and writers that the program uses."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _data
from ._data import Array, pointer
from ._files import FileName
from ._library import call, call_for_text, text
from ._native import ffi, lib


class Channel(NamedTuple):
    """One of a file's channels, in the signal or not."""

    name: str
    unit: str
    type: str  # "signal", "EEG", "EOG", "motion", "trigger", "clock"...
    left_out: str | None  # why it is not in the signal
    rate: float | None
    position: tuple[float, float, float] | None  # to the right ear, to the nose, upwards


class Annotation(NamedTuple):
    """In seconds along the stored samples; in samples if the rate is unknown."""

    onset: float
    duration: float
    text: str
    channel: str | None = None


def _optional(string: Any) -> str | None:
    return text(string) if string else None


def _channel(c: Any) -> Channel:
    position = tuple(c.position) if c.located else None
    texts = text(c.name), text(c.unit), text(c.type), _optional(c.left_out)
    return Channel(*texts, c.rate or None, position)


class Recording:
    """What `read` returns. It stands for its `data` wherever an array is taken."""

    def __init__(self, c: Any) -> None:
        self._c = c
        self.format = text(c.format)
        self.rate: float | None = c.data.rate or None
        self.start = datetime.fromisoformat(text(c.start)) if c.start else None
        self.notes = text(c.notes).splitlines()
        self.channels = [_channel(c.channels[i]) for i in range(c.channel_count)]
        self._signal = [self.channels[c.signal[i]] for i in range(c.data.channels)]
        self.channel_names = [channel.name for channel in self._signal]
        self.units = [channel.unit for channel in self._signal]
        self.lengths = np.array(list(c.data.segment_lengths[0 : c.data.segments]), np.intp)
        self.unusable = np.zeros(c.data.samples, bool)
        if c.data.unusable:
            ffi.memmove(self.unusable, c.data.unusable, c.data.samples)
        self.annotations = [
            Annotation(a.onset, a.duration, text(a.text), _optional(a.channel))
            for a in (c.annotations[i] for i in range(c.annotation_count))
        ]

    def __len__(self) -> int:
        return self.shape[0]

    @cached_property
    def data(self) -> Array:
        """The signal, samples x channels, in the file's units."""
        held, packed = self._c.data, (8 * self.shape[1], 8)
        as_wanted = held.values and held.type == lib.UNBRAID_FLOAT64 and self.format == "NPY"
        if as_wanted and (held.sample_stride, held.channel_stride) == packed:
            start = ffi.gc(held.values, lambda _, owner=self._c: None)  # the array keeps the owner
            values = np.frombuffer(ffi.buffer(start, len(self) * packed[0])).reshape(self.shape)
            return values if values.flags.aligned else values.copy()
        values = np.empty(self.shape)
        call(lib.unbraid_read_signal, self._c, 0, len(values), pointer(values, "double *"))
        return values

    @property
    def shape(self) -> tuple[int, int]:
        return self._c.data.samples, self._c.data.channels

    @property
    def positions(self) -> Array:
        """Channels x 3: unit vectors, or NaN."""
        return np.array([channel.position or [np.nan] * 3 for channel in self._signal])

    def channel(self, name: str) -> Array:
        """Any channel's values, at its own rate: a trigger's, say."""
        index = {channel.name: i for i, channel in enumerate(self.channels)}[name]
        values = np.empty(self._c.channels[index].samples)
        call(lib.unbraid_read_channel, self._c, index, 0, len(values), pointer(values, "double *"))
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.data.astype(dtype or self.data.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        return (
            f"<Recording: {self.format}, {self.shape[1]} channels, {self.shape[0]} samples{rate}>"
        )


class _Strings(list[Any]):
    """Makes C strings, and keeps them alive."""

    def __call__(self, value: str | bytes | None) -> Any:
        if value is None:
            return ffi.NULL
        encoded = value.encode() if isinstance(value, str) else value
        if b"\0" in encoded:
            raise ValueError(f"{value!r} holds a zero character")
        self.append(ffi.new("char[]", encoded))
        return self[-1]


def _in_python_terms(message: str) -> str:
    message = re.sub(r"(?<!\S)--round\b", "round=True", message)
    return re.sub(r"(?<!\S)--([a-z]+)\b", r"`\1`", message)


def _listed(items: str | Iterable[str | int] | None) -> str | None:
    if items is None or isinstance(items, str):
        return items
    return ",".join(str(item).replace(",", "\\,") for item in items)


def read(
    *files: FileName,
    channels: str | Iterable[str | int] | None = None,
    exclude: str | Iterable[str | int] | None = None,
    rate: float | None = None,
    variable: str | None = None,
    orientation: str | None = None,
    join: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    threads: int | None = None,
) -> Recording:
    """Reads one or more files as one recording. The options are the program's."""
    for name in files:
        Path(name).stat()  # raises the usual OSError
    keep = _Strings()
    words = {
        "channels": _listed(channels),
        "exclude": _listed(exclude),
        "variable": variable,
        "orientation": orientation,
        "join": join,
        "decimal": decimal,
        "encoding": encoding,
    }
    options = ffi.new("unbraid_read_options *", {key: keep(word) for key, word in words.items()})
    options.rate, options.threads = rate or 0, threads or 0
    paths = [keep(os.fsencode(name)) for name in files]
    result = ffi.new("unbraid_recording **")
    try:
        call(lib.unbraid_read, paths, len(paths), options, result)
    except ValueError as error:
        raise ValueError(_in_python_terms(str(error))) from None
    c = ffi.gc(result[0], lib.unbraid_recording_free)
    for line in text(c.warnings).splitlines():
        warnings.warn(line, stacklevel=2)
    recording = Recording(c)
    recording.notes = [_in_python_terms(note) for note in recording.notes]
    return recording


def write(
    file: FileName,
    data: ArrayLike | Recording,
    *,
    like: Recording | None = None,
    rate: float | None = None,
    channel_names: Sequence[str] | None = None,
    units: str | Sequence[str] | None = None,
    lengths: ArrayLike | None = None,
    annotations: Iterable[Sequence[Any]] = (),
    start: datetime | None = None,
    round: bool = False,
    threads: int | None = None,
) -> None:
    """Writes samples x channels in the format of the file's extension, whole or not at all.

    With `like`, the data take the place of that recording's signal, and all else of it is kept. A
    `Recording` as the data is like itself. A warning tells of what the format has no place for.
    """
    like = data if like is None and isinstance(data, Recording) else like
    if like is not None and not (rate is None and channel_names is None and lengths is None):
        raise ValueError(
            "a file that is like a recording takes its rate, names and lengths from it"
        )
    values = np.asarray(_data.unmasked(data))
    if values.ndim not in (1, 2):
        raise ValueError(f"the data must be samples x channels, not {values.shape}")
    if channel_names is None and like is None and hasattr(data, "columns"):
        channel_names = list(data.columns)
    columns = values if values.ndim == 2 else values[:, None]
    array = _data.Recording(columns, lengths, rate=rate or 0, names=channel_names)

    keep = _Strings()
    marks = [Annotation(*annotation) for annotation in annotations]
    listed = ffi.new(
        "unbraid_annotation[]",
        [(mark.onset, mark.duration, keep(mark.text), keep(mark.channel)) for mark in marks],
    )
    options = ffi.new("unbraid_write_options *")
    options.like = ffi.NULL if like is None else like._c
    options.annotations, options.annotation_count = listed, len(marks)
    options.start = keep(start.replace(tzinfo=None).isoformat() if start else None)
    options.round, options.threads = bool(round), threads or 0
    if units is not None:
        sensors = _data.Sensors(array.channels, units, None)
        options.units = unit_list = ffi.new("char *[]", [sensor.unit for sensor in sensors.c])
        keep.append(unit_list)
    try:
        notes = call_for_text(lib.unbraid_write, keep(os.fsencode(file)), array.data, options)
    except ValueError as error:
        raise ValueError(_in_python_terms(str(error))) from None
    for line in notes.splitlines():
        warnings.warn(line, stacklevel=2)
