"""NumPy arrays as the C library's recordings and buffers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import ffi, lib

Array = NDArray[Any]

_TYPES = {
    np.dtype(np.float64): lib.UNBRAID_FLOAT64,
    np.dtype(np.float32): lib.UNBRAID_FLOAT32,
    np.dtype(np.int16): lib.UNBRAID_INT16,
    np.dtype(np.int32): lib.UNBRAID_INT32,
}


def pointer(array: Array, kind: str = "void *") -> Any:
    """Valid only while the array lives."""
    return ffi.cast(kind, array.__array_interface__["data"][0])


def buffer(array: Array) -> tuple[Any, int]:
    """An unbraid_buffer on a packed array."""
    return pointer(array), _TYPES[array.dtype]


def unmasked(values: Any) -> Any:
    """A masked value is a missing one. NumPy's conversions would expose what lies under it."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    return values


def result_type(values: Array) -> type:
    return np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64


def _readable(values: Array) -> Array:
    """The array itself if the library can read it, else a copy in the least type that holds it."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"a recording holds real numbers, not {values.dtype}")
    if values.dtype not in _TYPES:
        fitting = (t for t in (np.int16, np.float32, np.int32) if np.can_cast(values.dtype, t))
        return values.astype(next(fitting, np.float64))
    # To the library, two strides of 0 mean a packed array.
    return values.copy() if values.strides == (0, 0) else values


def _segment_lengths(lengths: ArrayLike) -> Array:
    given = np.asarray(lengths)
    if given.ndim != 1 or given.dtype.kind not in "iu" or (given < 0).any():
        raise ValueError("lengths must list the number of samples in each segment")
    return given.astype(np.uintp)


class Recording:
    """An unbraid_data, with everything that it points to."""

    def __init__(
        self,
        values: Array,
        lengths: ArrayLike | None = None,
        *,
        rate: float = 0,
        names: Iterable[str] | None = None,
        unusable: ArrayLike | None = None,
    ) -> None:
        self.result_type = result_type(values)
        self.values = _readable(values)
        self.samples, self.channels = values.shape
        self.data = data = ffi.new("unbraid_data *")
        data.values, data.type = buffer(self.values)
        data.samples, data.channels = values.shape
        data.sample_stride, data.channel_stride = self.values.strides
        data.rate = rate
        if lengths is not None:
            self._lengths = _segment_lengths(lengths)
            data.segment_lengths = pointer(self._lengths, "size_t *")
            data.segments = len(self._lengths)
        if unusable is not None:
            self._unusable = np.ascontiguousarray(unusable)
            if self._unusable.dtype != bool or self._unusable.shape != (self.samples,):
                raise ValueError(f"unusable must be {self.samples} booleans, one for each sample")
            data.unusable = pointer(self._unusable, "uint8_t *")
        if names is not None:
            self._names = [ffi.new("char[]", str(name).encode()) for name in names]
            if len(self._names) != self.channels:
                raise ValueError(f"{len(self._names)} names were given to {self.channels} channels")
            data.channel_names = self._name_list = ffi.new("char *[]", self._names)

    def room_for_baselines(self) -> Array:
        self._baselines = np.empty((max(self.data.segments, 1), self.channels))
        return self._baselines

    def output(self, columns: int, dtype: type | None = None) -> Array:
        """Room for a result with a row for each sample."""
        return np.empty((self.samples, columns), dtype or self.result_type)

    def check_output(self, out: Array, columns: int, *types: type) -> None:
        """Whether the library may write such a result to an array."""
        shape = (self.samples, columns)
        if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype not in types:
            names = " or ".join(kind.__name__ for kind in types)
            raise ValueError(f"out must be an array of {names} with the shape {shape}")
        if not out.flags.carray:
            raise ValueError("out must be writable, aligned and in C order")
        if np.may_share_memory(out, self.values):
            raise ValueError("out must not overlap the recording")


class Sensors:
    """An unbraid_sensor for each channel, with everything that they point to."""

    def __init__(
        self, channels: int, units: str | Iterable[str] | None, positions: ArrayLike | None
    ) -> None:
        self.c = ffi.new("unbraid_sensor[]", channels)
        if units is not None:
            texts = [units] * channels if isinstance(units, str) else list(units)
            if len(texts) != channels:
                raise ValueError(f"{len(texts)} units were given to {channels} channels")
            self._units = [ffi.new("char[]", unit.encode()) for unit in texts]
            for sensor, unit in zip(self.c, self._units, strict=True):
                sensor.unit = unit
        if positions is not None:
            places = np.asarray(positions, float)
            if places.shape != (channels, 3):
                raise ValueError(
                    f"positions must have the shape ({channels}, 3), not {places.shape}"
                )
            for sensor, place in zip(self.c, places, strict=True):
                sensor.located, sensor.position = bool(np.isfinite(place).all()), place.tolist()
