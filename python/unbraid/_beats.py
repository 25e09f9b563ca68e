"""What the cyclic model finds."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._data import Array
from ._native import ffi


@dataclass(frozen=True, eq=False)
class Cycle:
    """A source of a cyclic model: a waveform that repeats."""

    period: float  # the median interval between beats, in seconds
    variability: float  # the typical change from one interval to the next, over the period
    channel: int  # where it is clearest: `transform` gives its waveform there
    peak: int  # the sample of `waveform` by which a beat is timed
    waveform: Array  # samples x channels: the mean beat


class Stretches(NamedTuple):
    """A source in stretches of about five seconds, with a value for each."""

    start: Array  # seconds
    end: Array
    confidence: Array  # the share of the time in which its beats are known
    beats_per_minute: Array  # NaN where unknown


@dataclass(frozen=True, eq=False)
class Beats:
    """One source's beats. Each array has a value for each beat."""

    sample: Array
    time: Array  # seconds
    interval: Array  # since the last beat; NaN after a break or a loss
    confidence: Array  # the probability that a beat is within about 40 ms
    ectopic: Array  # its shape is not the usual one
    stretches: Stretches

    def __len__(self) -> int:
        return len(self.sample)


def _records(items: Any, count: int) -> Array:
    """A copy of an array of C structs, whose fields are sizes, flags and doubles."""
    struct = ffi.typeof(items).item
    types = {"size_t": np.intp, "_Bool": np.bool_, "double": np.float64}
    fields = {
        name: (types[field.type.cname], field.offset)
        for name, field in struct.fields
        if name != "reserved"
    }
    formats, offsets = zip(*fields.values(), strict=True)
    size = ffi.sizeof(struct)
    layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size}
    content = ffi.buffer(items, count * size)[:]
    return np.frombuffer(content, np.dtype(layout))


def _columns(records: Array, source: int) -> dict[str, Any]:
    own = records[records["source"] == source]
    return {name: own[name].copy() for name in records.dtype.names or () if name != "source"}


def beats_by_source(found: Any, sources: int) -> list[Beats]:
    beats = _records(found.beats, found.count)
    stretches = _records(found.stretches, found.stretch_count)
    return [
        Beats(**_columns(beats, k), stretches=Stretches(**_columns(stretches, k)))
        for k in range(sources)
    ]
