"""Labels, and the selections of sources that they stand in."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np

from ._data import Array
from ._library import text
from ._native import ffi, lib

NAMES = tuple(text(name) for name in takewhile(bool, map(lib.unbraid_label_name, count())))

Selection = int | str | Iterable[int | str]


@dataclass(frozen=True)
class Label:
    """What a source of EEG or MEG seems to be."""

    name: str  # eyes, heart, muscle, mains, channel or other
    confidence: float  # from 0 to 1
    reason: str
    event: str | None  # what the artefact is while it shows, such as "blink"


class Artefacts(NamedTuple):
    """Where some sources' artefacts show, with a column for each, in the order of their numbers."""

    waveforms: Array  # the part of the source that is artefact
    states: Array  # 1 during an event, 0 if quiet, -1 at a gap or a glitch


def label_of(label: Any) -> Label:
    reason = text(label.reason) if label.reason != ffi.NULL else ""
    event = text(label.event) if label.event != ffi.NULL else None
    return Label(NAMES[label.kind], label.confidence, reason, event)


def split_selection(selection: Selection | None) -> tuple[list[Any], set[str]]:
    """The numbers, and the names of labels. Text may list several, as in "eyes,heart"."""
    if selection is None:
        return [], set()
    several = isinstance(selection, Iterable) and not isinstance(selection, str)
    items: list[Any] = list(selection) if several else [selection]  # type: ignore[arg-type]
    names = {name.strip() for item in items if isinstance(item, str) for name in item.split(",")}
    if unknown := names - set(NAMES):
        raise ValueError(
            f"sources go by number or by label ({', '.join(NAMES)}), not {min(unknown)!r}"
        )
    return [item for item in items if not isinstance(item, str)], names


def flags_of(numbers: list[Any], sources: int) -> Array:
    """A flag for each source, from numbers or from a mask."""
    flags = np.zeros(sources, bool)
    chosen = np.array(numbers)
    if chosen.dtype == bool and chosen.shape != flags.shape:
        raise ValueError(f"a mask of sources needs {sources} flags, not {numbers!r}")
    try:
        flags[chosen if chosen.size > 0 else []] = True
    except IndexError:
        raise ValueError(f"sources are numbered from 0 to {sources - 1}, not {numbers!r}") from None
    return flags
