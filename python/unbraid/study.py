"""Fits, labels and cleans every EEG and MEG recording of a BIDS study.

python -m unbraid.study BIDS_ROOT -o DERIVATIVES
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import joblib
from tqdm.auto import tqdm

from ._artefacts import NAMES, split_selection
from ._files import FileName, write_whole
from ._library import __version__
from ._study_index import write_index

try:
    from ._study_recording import Outcome, Plan, Task, earlier_outcome, process
except ModuleNotFoundError as error:
    error.msg += ". A study needs MNE and mne-bids: pip install 'unbraid[mne]'"
    if __name__ == "__main__":
        sys.exit(f"unbraid.study: {error.msg}")
    raise

__all__ = ["Outcome", "clean_study"]

_KINDS = ("eeg", "meg")

# Files that only accompany a recording of the same name. Any other is tried, and fails in view.
_COMPANIONS = (".json", ".tsv", ".eeg", ".vmrk", ".fdt", ".mrk", ".kdf", ".trg", ".chn", ".mhd")

# MEG files that hold no subject.
_NO_SUBJECT = {"sub-emptyroom", "task-noise", "acq-calibration", "acq-crosstalk"}

_OWN_FILES = ("dataset_description.json", "index.html", "recordings.tsv")

# Each worker holds a recording several times over, so memory ends before the cores do.
_USUAL_JOBS = 4


def clean_study(
    root: FileName,
    output: FileName,
    *,
    remove: str | Iterable[str] = ("eyes", "heart"),
    when: str = "always",
    n_components: int | float | None = None,
    subjects: Iterable[str] | None = None,
    jobs: int | None = None,
    client: Any = None,
    overwrite: bool = False,
    progress: bool = True,
) -> list[Outcome]:
    """Writes a derivatives folder with an index page, and returns what became of each recording.

    Recordings run on `jobs` processes, or through a Dask `client` whose workers see the same
    folders. Those that are done already, from the same files and options, are skipped.
    """
    root, output = Path(root).resolve(), Path(output).resolve()
    plan = _plan(remove, when, n_components)
    if jobs is not None and jobs < 1:
        raise ValueError(f"jobs must be 1 or more, not {jobs}")
    everything = [Task(root, output, path, plan) for path in _recordings(root)]
    chosen = _of_subjects(everything, subjects)
    _describe_derivatives(root, output)
    outcomes = {task.recording.as_posix(): earlier_outcome(task) for task in everything}
    pending = [task for task in chosen if overwrite or not outcomes[task.recording.as_posix()]]
    results = _on_dask(pending, client) if client is not None else _on_joblib(pending, jobs)
    done = len(chosen) - len(pending)
    try:
        with tqdm(total=len(chosen), initial=done, unit="recording", disable=not progress) as bar:
            for result in results:
                outcomes[result.recording] = result
                bar.update()
    finally:  # after Ctrl-C too
        if known := [outcome for outcome in outcomes.values() if outcome is not None]:
            write_index(output, root.name, plan, known)
    return [outcome for task in chosen if (outcome := outcomes[task.recording.as_posix()])]


def _plan(remove: str | Iterable[str], when: str, n_components: int | float | None) -> Plan:
    numbers, names = split_selection(remove or None)
    if numbers or "other" in names:
        raise ValueError(f"a study removes by label, from {', '.join(NAMES[1:])}; not {remove!r}")
    if when not in ("always", "active"):
        raise ValueError(f"when must be always or active, not {when!r}")
    if n_components is not None and not (
        0 < n_components < 1 if isinstance(n_components, float) else n_components > 0
    ):
        raise ValueError(f"sources must be a count, or a share below 1, not {n_components}")
    return Plan(tuple(name for name in NAMES if name in names), when, n_components)


def _recordings(root: Path) -> list[Path]:
    if not root.is_dir():
        raise ValueError(f"{root} is not a folder")
    found = []
    for kind in _KINDS:
        for path in (*root.glob(f"sub-*/{kind}/sub-*"), *root.glob(f"sub-*/ses-*/{kind}/sub-*")):
            *entities, suffix = path.name.partition(".")[0].split("_")
            later = any(e.startswith("split-") and e[6:].lstrip("0") != "1" for e in entities)
            wanted = suffix == kind and path.suffix not in _COMPANIONS
            if wanted and not later and _NO_SUBJECT.isdisjoint(entities):
                found.append(path.relative_to(root))
    if not found:
        raise ValueError(f"{root} has no recordings such as sub-01/eeg/sub-01_task-rest_eeg.edf")
    return sorted(found)


def _of_subjects(tasks: list[Task], subjects: Iterable[str] | None) -> list[Task]:
    if subjects is None:
        return tasks
    given = [subjects] if isinstance(subjects, str) else subjects
    folders = {f"sub-{subject.removeprefix('sub-')}" for subject in given}
    if missing := folders - {task.recording.parts[0] for task in tasks}:
        raise ValueError(f"the study has no recordings of {', '.join(sorted(missing))}")
    return [task for task in tasks if task.recording.parts[0] in folders]


def _describe_derivatives(root: Path, output: Path) -> None:
    """Refuses a folder in which anything but an earlier run's files would be replaced."""
    if output.is_relative_to(root) and not output.is_relative_to(root / "derivatives"):
        raise ValueError(f"{output} is among the raw data: write to {root}/derivatives/unbraid")
    description = output / "dataset_description.json"
    try:
        ours = json.loads(description.read_text("utf-8"))["GeneratedBy"][0]["Name"] == "unbraid"
    except (OSError, ValueError, LookupError, TypeError):
        ours = False
    if not ours and any((output / name).exists() for name in _OWN_FILES):
        raise ValueError(f"{output} holds another data set: choose a folder of its own")
    output.mkdir(parents=True, exist_ok=True)
    content = {
        "Name": f"{root.name}, cleaned",
        "BIDSVersion": "1.9.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "unbraid", "Version": __version__}],
    }
    write_whole(description, json.dumps(content, indent=2) + "\n")


def _on_joblib(tasks: list[Task], jobs: int | None) -> Iterator[Outcome]:
    cores = joblib.cpu_count()
    jobs = max(min(jobs or min(cores, _USUAL_JOBS), len(tasks)), 1)
    pending = {task.recording.as_posix(): task for task in tasks}
    while pending:
        # With one job joblib works in this process, which a crash would end. So there are two
        # workers at least, but never more tasks in hand than jobs.
        parallel = joblib.Parallel(
            max(jobs, 2), return_as="generator_unordered", pre_dispatch=jobs, batch_size=1
        )
        threads = max(cores // jobs, 1)
        try:
            for outcome in parallel(
                [joblib.delayed(process)(t, threads) for t in pending.values()]
            ):
                del pending[outcome.recording]
                yield outcome
        except BrokenExecutor:  # a worker was killed, as for memory: try those in hand alone
            for name in list(pending)[:jobs]:
                yield _alone(pending.pop(name))


def _alone(task: Task) -> Outcome:
    try:
        outcome: Outcome = joblib.Parallel(2)([joblib.delayed(process)(task, None)])[0]
    except BrokenExecutor:
        return task.failure(RuntimeError("its process was killed, perhaps for lack of memory"))
    return outcome


def _on_dask(tasks: list[Task], client: Any) -> Iterator[Outcome]:
    from distributed import as_completed

    futures = {client.submit(process, task, 1, pure=False): task for task in tasks}
    for future in as_completed(futures):
        try:
            outcome = future.result()
        except Exception as error:  # it killed every worker that tried it
            outcome = futures[future].failure(error)
        yield outcome


def _count_or_share(text: str) -> int | float:
    return int(text) if text.isdigit() else float(text)


def _parser() -> argparse.ArgumentParser:
    summary = "Fits, labels and cleans every EEG and MEG recording of a BIDS study."
    parser = argparse.ArgumentParser("python -m unbraid.study", description=summary)
    add = parser.add_argument
    add("root", metavar="BIDS_ROOT")
    add("-o", "--output", required=True, metavar="DERIVATIVES", help="the folder to write")
    labels = f"of {', '.join(NAMES[1:])}; by default %(default)s"
    add("--remove", default="eyes,heart", metavar="LABELS", help=labels)
    add(
        "--when", choices=("always", "active"), default="always", help="active: only where it shows"
    )
    add("--sources", type=_count_or_share, metavar="N", help="a count, or a share of the variance")
    add("--subjects", nargs="+", metavar="LABEL", help="only these, such as 01 02")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="recordings at a time; by default 4")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--overwrite", action="store_true", help="redo the recordings that are done")
    add("-q", "--quiet", action="store_true", help="print only the failures")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    asked = _parser().parse_args(arguments)
    options = {name: vars(asked)[name] for name in ("remove", "when", "subjects", "jobs")}
    options |= {"n_components": asked.sources, "overwrite": asked.overwrite}
    try:
        with ExitStack() as stack:
            if asked.scheduler is not None:
                from distributed import Client

                options["client"] = stack.enter_context(Client(asked.scheduler))
            outcomes = clean_study(asked.root, asked.output, progress=not asked.quiet, **options)
    except (ValueError, OSError, ImportError) as error:
        print(f"unbraid.study: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    except KeyboardInterrupt:
        print("unbraid.study: interrupted. The same command resumes.", file=sys.stderr)
        return 130
    failed = [outcome for outcome in outcomes if outcome.error is not None]
    for outcome in failed:
        print(f"unbraid.study: {outcome.recording}: {outcome.error}", file=sys.stderr)
    if not asked.quiet:
        before = sum(outcome.status == "done before" for outcome in outcomes)
        cleaned = len(outcomes) - before - len(failed)
        print(f"{cleaned} cleaned, {before} done before, {len(failed)} failed")
        print(f"Wrote {Path(asked.output, 'index.html')}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
