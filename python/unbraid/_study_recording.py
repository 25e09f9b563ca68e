"""One recording of a study: its fit, labels, cleaning and files."""

import json
import shutil
import tempfile
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import mne
import mne_bids
import numpy as np

from ._artefacts import split_selection
from ._files import write_whole
from ._library import __version__
from ._study_index import write_table
from .mne import clean, fit_ica, report

# What an input shares its name with, and a derivative has a copy of.
_SIDECARS = ("channels.tsv", "events.tsv", "events.json")


@dataclass(frozen=True)
class Plan:
    """What is done to every recording."""

    remove: tuple[str, ...]
    when: str
    n_components: int | float | None


@dataclass
class Outcome:
    """What became of one recording. Paths are relative to the study, or to the derivatives."""

    recording: str
    status: str  # cleaned, done before or failed
    error: str | None = None
    sources: int | None = None
    removed: list[dict[str, Any]] = field(default_factory=list)  # source, label, confidence, reason
    bad_channels: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # cleaned, ica, model, components, report


@dataclass(frozen=True)
class Task:
    root: Path
    output: Path
    recording: Path  # relative to the root
    plan: Plan

    @property
    def stem(self) -> str:
        """The name's entities, less a split's number."""
        entities = self.recording.name.split("_")[:-1]
        return "_".join(entity for entity in entities if not entity.startswith("split-"))

    @property
    def log(self) -> Path:
        return self.output / self.recording.parent / f"{self.stem}_desc-unbraid_log.json"

    def stamp(self) -> dict[str, Any]:
        """Changes with the plan, and with the recording or anything that describes it."""
        folder = self.root / self.recording.parent
        positions = "electrodes.tsv", "coordsystem.json"
        own = [
            path
            for path in folder.iterdir()
            if path.name.startswith(f"{self.stem}_") or path.name.endswith(positions)
        ]
        own += [inner for path in own if path.is_dir() for inner in path.rglob("*")]
        inherited = [path for above in self.recording.parents[1:] for path in self._shared(above)]
        inputs = {
            path.relative_to(self.root).as_posix(): [path.stat().st_size, path.stat().st_mtime_ns]
            for path in sorted(own + inherited)
            if path.is_file()
        }
        plan = json.loads(json.dumps(asdict(self.plan)))
        return {"version": __version__, "plan": plan, "inputs": inputs}

    def _shared(self, folder: Path) -> list[Path]:
        return [path for name in _SIDECARS for path in (self.root / folder).glob(f"*{name}")]

    def failure(self, error: BaseException) -> Outcome:
        return Outcome(self.recording.as_posix(), "failed", f"{type(error).__name__}: {error}")


def earlier_outcome(task: Task) -> Outcome | None:
    """That of a run whose files are all there, and that had the same inputs and plan."""
    try:
        log = json.loads(task.log.read_text("utf-8"))
        outcome = Outcome(**log["outcome"] | {"status": "done before"})
        whole = all((task.output / name).exists() for name in outcome.files.values())
        return outcome if whole and log["stamp"] == task.stamp() else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def process(task: Task, threads: int | None) -> Outcome:
    """Raises nothing: a recording that fails must not end the study."""
    try:
        with warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("always", RuntimeWarning)
            stamp = task.stamp()
            outcome = _process(task, threads)
        messages = (w.message for w in caught if not issubclass(w.category, DeprecationWarning))
        outcome.warnings = list(dict.fromkeys(map(str, messages)))
        write_whole(task.log, json.dumps({"outcome": asdict(outcome), "stamp": stamp}, indent=2))
    except Exception as error:
        return task.failure(error)
    return outcome


def _process(task: Task, threads: int | None) -> Outcome:
    path = mne_bids.get_bids_path_from_fname(task.root / task.recording, check=False)
    path.update(root=task.root, datatype=task.recording.parent.name)
    raw = mne_bids.read_raw_bids(path).load_data()
    ica = fit_ica(raw, task.plan.n_components, threads=threads)
    labels = ica.separator_.model_.labels
    if labels is None:
        raise ValueError("sources are labelled only in EEG or MEG at 20 Hz or more")
    wanted = split_selection(task.plan.remove)[1]
    ica.exclude = [index for index, label in enumerate(labels) if label.name in wanted]
    components = [
        {"source": i, "label": label.name, "confidence": round(label.confidence, 2)}
        | {"reason": label.reason, "removed": i in ica.exclude}
        for i, label in enumerate(labels)
    ]
    outcome = Outcome(task.recording.as_posix(), "cleaned", sources=len(labels))
    outcome.removed = [components[index] for index in ica.exclude]
    outcome.bad_channels = [str(name) for name in raw.info["bads"]]
    cleaned = clean(ica, raw, ica.exclude, when=task.plan.when)
    page = report(ica, raw, title=task.recording.name)

    task.log.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unbraid-", dir=task.log.parent) as name:
        draft = Path(name)
        kind = task.recording.parent.name
        files = {"cleaned": draft / f"{task.stem}_desc-cleaned_{kind}.fif"}
        for ending in ("ica.fif", "model.json", "components.tsv", "report.html"):
            files[ending.partition(".")[0]] = draft / f"{task.stem}_desc-unbraid_{ending}"
        _save(cleaned, files["cleaned"])
        ica.save(files["ica"])
        ica.separator_.save(files["model"])
        write_table(files["components"], components)
        page.save(files["report"])
        _copy_sidecars(path, draft / f"{task.stem}_desc-cleaned", kind)
        # The log vouches for the files, so it goes before they change and returns after.
        task.log.unlink(missing_ok=True)
        for role, file in files.items():
            found = file if file.exists() else min(draft.glob("*_split-01_*"))
            outcome.files[role] = (task.recording.parent / found.name).as_posix()
        for file in list(draft.iterdir()):
            file.replace(task.log.parent / file.name)
    return outcome


def _save(raw: Any, path: Path) -> None:
    """Single precision is MNE's usual, but an amplifier's offset can leave it too few digits."""
    start = raw.get_data("data", stop=10_000)
    steps = np.abs(np.diff(start)).mean(axis=1)
    coarse = (np.abs(start).max(axis=1) * np.finfo(np.float32).eps > 1e-2 * steps)[steps > 0].any()
    raw.save(path, fmt="double" if coarse else "single", split_naming="bids")


def _copy_sidecars(path: Any, stem: Path, kind: str) -> None:
    for ending in (*_SIDECARS, f"{kind}.json"):
        suffix, extension = ending.split(".")
        found = path.find_matching_sidecar(suffix, f".{extension}", on_error="ignore")
        if found is not None:
            shutil.copyfile(found, f"{stem}_{ending}")
