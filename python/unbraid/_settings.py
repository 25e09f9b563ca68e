"""A Separator's parameters as the C library's settings. The library checks their ranges."""

from collections.abc import Callable
from itertools import count, takewhile
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._library import text
from ._model import Model, as_model
from ._native import ffi, lib

Seed = int | np.random.RandomState | np.random.Generator | None

_FIXABLE = {
    name.removeprefix("UNBRAID_FIX_").lower(): flag
    for name, flag in ffi.typeof("unbraid_fix").relements.items()
}


def _spellings(name_of: Callable[[int], Any]) -> dict[str, int]:
    return {text(name): i for i, name in enumerate(takewhile(bool, map(name_of, count())))}


_KINDS = _spellings(lib.unbraid_kind_name)
_ALGORITHMS = _spellings(lib.unbraid_algorithm_name)
_STRUCTURES = _spellings(lib.unbraid_structure_name)
_FORMS = _spellings(lib.unbraid_form_name)


def _choice(name: str, value: object, choices: dict[str, int]) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return choices[value]


def _is_auto(value: object) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")


def whole_number(name: str, value: Any, limit: int = 2**31) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not 0 <= int(value) < limit:
        raise ValueError(f"{name} must be a whole number from 0 to {limit - 1}, not {value!r}")
    return int(value)


def count_or_auto(name: str, value: object) -> int:
    return int(lib.UNBRAID_AUTO) if _is_auto(value) else whole_number(name, value)


def number(name: str, value: object, default: float = 0) -> float:
    if value is None:
        return default
    if not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")
    return float(value)


def switch(name: str, value: object) -> int:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return int(value)


def seed(random_state: Seed) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8), "little")
    return 0 if random_state is None else whole_number("random_state", random_state, 2**64)


class Settings:
    """An unbraid_settings, with everything that it points to."""

    init: Model | None = None

    def __init__(self, given: Any, random_state: Seed = None) -> None:
        """What every call uses."""
        self.c = ffi.new("unbraid_settings *", lib.unbraid_default_settings())
        self.c.algorithm = _choice("algorithm", given.algorithm, _ALGORITHMS)
        self.c.seed = seed(given.random_state if random_state is None else random_state)
        if given.threads != -1:  # scikit-learn's way to say all cores
            self.c.threads = count_or_auto("threads", given.threads)

    def add_fitting(self, given: Any) -> None:
        c = self.c
        c.model = _choice("model", given.model, _KINDS)
        c.structure = _choice("structure", given.structure, _STRUCTURES)
        c.sources = count_or_auto("n_components", given.n_components)
        c.order = count_or_auto("order", given.order)
        c.iterations = count_or_auto("max_iter", given.max_iter)
        c.restarts = count_or_auto("restarts", given.restarts)
        c.tolerance = number("tol", given.tol, c.tolerance)
        c.highpass = number("highpass", given.highpass)
        c.noise = _choice("noise", given.noise, _FORMS)
        c.innovations = _choice("innovations", given.innovations, _FORMS)
        c.anneal = switch("anneal", given.anneal)
        c.dereverberate = switch("dereverberate", given.dereverberate)
        if not _is_auto(given.noise_correction):
            c.noise_correction = switch("noise_correction", given.noise_correction)
        if not _is_auto(given.states):
            counts = given.states if np.ndim(given.states) > 0 else [given.states]
            c.states = self._states = ffi.new("int[]", [whole_number("states", k) for k in counts])
            c.state_counts = len(counts)
        if given.init is not None:
            self.init = as_model(given.init)
            c.init = self.init._c
        for part in given.fix.split(",") if isinstance(given.fix, str) else given.fix or ():
            c.fix |= _choice("fix", part, _FIXABLE)
