"""Blind source separation with hidden Markov, autoregressive sources.

`Separator` is a scikit-learn transformer, and `unbraid.mne.fit_ica` makes an MNE `ICA`.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._artefacts import Artefacts, Label
    from ._beats import Beats, Cycle, Stretches
    from ._library import Progress, __version__
    from ._model import Chain, Model, Share, Source, combine
    from ._recording import Annotation, Channel, Recording, read, write
    from ._report import Report
    from ._separator import Draw, Separator, load, preset

__all__ = [
    "Annotation",
    "Artefacts",
    "Beats",
    "Chain",
    "Channel",
    "Cycle",
    "Draw",
    "Label",
    "Model",
    "Progress",
    "Recording",
    "Report",
    "Separator",
    "Share",
    "Source",
    "Stretches",
    "__version__",
    "combine",
    "load",
    "preset",
    "read",
    "write",
]


# Names load on first use: scikit-learn alone takes a second to import.
def __getattr__(name: str) -> object:
    if name == "mne":
        return import_module(".mne", __name__)
    modules = (
        "._library",
        "._recording",
        "._artefacts",
        "._beats",
        "._model",
        "._report",
        "._separator",
    )
    for module in modules if name in __all__ else ():
        if name in (names := vars(import_module(module, __name__))):
            return globals().setdefault(name, names[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "mne"]
