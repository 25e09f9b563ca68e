"""Calls into the C library: errors, progress and Ctrl-C. Every call releases the GIL."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, NamedTuple

from ._native import ffi, lib

# Seconds between two looks for Ctrl-C, and between two redraws of the bar.
_INTERVAL = 0.05


def text(pointer: Any) -> str:
    """A C string. A message may be cut in the middle of a character."""
    return str(ffi.string(pointer), "utf-8", "replace")


__version__ = text(lib.unbraid_version())


class Progress(NamedTuple):
    """Where a call stands."""

    stage: str
    iteration: int
    fraction: float  # a rough estimate of the part done; it never falls
    objective: float  # nats per sample, or NaN


Listener = Callable[[Progress], bool | None]


def call(function: Any, *arguments: Any) -> None:
    """Calls a function whose last argument is an error, and raises that error."""
    error = ffi.new("unbraid_error *")
    status = function(*arguments, error)
    if status != lib.UNBRAID_OK:
        raise (MemoryError if status == lib.UNBRAID_NO_MEMORY else ValueError)(text(error.message))


def call_for_text(function: Any, *arguments: Any) -> str:
    """The same for a function that returns text through the argument before the error."""
    result = ffi.gc(ffi.new("char **"), lambda place: lib.unbraid_text_free(place[0]))
    with result:
        call(function, *arguments, result)
        return text(result[0])


# An exception cannot cross C. It waits here while the library winds down.
_raised = threading.local()


def _keep_exception(_: type, exception: BaseException, __: TracebackType) -> None:
    _raised.exception = exception


# Merely entering this runs Python's signal handlers, which is how Ctrl-C gets through.
def _on_progress(progress: Any, context: Any) -> bool:
    if context == ffi.NULL:
        return True
    now = Progress(text(progress.stage), progress.iteration, progress.fraction, progress.objective)
    answer = ffi.from_handle(context)(now)
    return answer is None or bool(answer)


ffi.def_extern("on_progress", error=False, onerror=_keep_exception)(_on_progress)


class _Bar:
    """Appears only once a call has lasted long enough to report."""

    def __init__(self) -> None:
        self.bar: Any = None

    def __call__(self, progress: Progress) -> None:
        if self.bar is None:
            from tqdm.auto import tqdm

            self.bar = tqdm(total=1, leave=False, bar_format="{l_bar}{bar}| {elapsed}")
        self.bar.n = progress.fraction
        self.bar.set_description(progress.stage)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@contextmanager
def watching(settings: Any, progress: bool | Listener) -> Iterator[None]:
    """Inside, calls with these settings report their progress and stop on Ctrl-C."""
    bar = _Bar()
    listener = progress if callable(progress) else bar if progress else None
    context = ffi.NULL if listener is None else ffi.new_handle(listener)
    watch = ffi.new("watch *", [lib.on_progress, context, 0 if callable(progress) else _INTERVAL])
    if listener is not None or threading.current_thread() is threading.main_thread():
        settings.progress = ffi.addressof(lib, "watch_progress")
        settings.progress_context = watch
    try:
        yield
    finally:
        settings.progress = ffi.NULL
        exception = vars(_raised).pop("exception", None)
        bar.close()
        if exception is not None:
            raise exception from None
