import csv
import html
import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import joblib
import mne
import mne_bids
import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from simulated_head import EYES, GLANCES, HEART, NAMES, simulate

from unbraid import study

mne.set_log_level("error")

BAD = "=1+1<script>"


@pytest.fixture
def root(tmp_path):
    """Two subjects, of whom the second has a session and a bad channel; and an empty room."""
    for subject, session in (("01", None), ("02", "a")):
        raw = simulate(int(subject), 128, 20).raw(0.3).rename_channels({"O2": BAD})
        raw.info["bads"] = [BAD] if session else []
        path = mne_bids.BIDSPath(subject, session, "rest", datatype="eeg", root=tmp_path / "bids")
        mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True)
    room = tmp_path / "bids" / "sub-emptyroom" / "meg"
    room.mkdir(parents=True)
    (room / "sub-emptyroom_task-noise_meg.fif").touch()
    return tmp_path / "bids"


@pytest.fixture
def in_this_process():
    """Workers would spend their time importing MNE."""
    with joblib.parallel_config(backend="threading"):
        yield


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def test_a_study_is_cleaned_outlives_a_bad_file_and_resumes(root, in_this_process, capsys):
    broken = root / "sub-03" / "eeg" / "sub-03_task-rest_eeg.edf"
    broken.parent.mkdir(parents=True)
    broken.write_text("no recording")
    output = root / "derivatives" / "unbraid"
    command = [str(root), "-o", str(output), "--sources", "10", "--jobs", "1", "--when", "active"]
    assert study.main(command) == 1
    printed = capsys.readouterr()
    assert "2 cleaned, 0 done before, 1 failed" in printed.out
    assert "sub-03_task-rest_eeg.edf" in printed.err

    stem = output / "sub-02" / "ses-a" / "eeg" / "sub-02_ses-a_task-rest_desc"
    cleaned = mne.io.read_raw(f"{stem}-cleaned_eeg.fif")
    head = simulate(2, 128, 20)
    left = cleaned.get_data("Fp1")[0] * 1e6 - head.without(EYES, GLANCES, HEART)[:, 0]
    assert np.abs(left[head.blinks]).mean() < 0.2 * head.artefacts[:, EYES].max()
    assert cleaned.info["bads"] == [BAD]
    assert_allclose(cleaned.get_data(BAD)[0], head.raw(0.3).get_data("O2")[0], atol=1e-9)
    ica = mne.preprocessing.read_ica(f"{stem}-unbraid_ica.fif")
    assert ica.ch_names == NAMES[:-1]
    assert sorted(ica.exclude) == sorted(ica.labels_["eog"] + ica.labels_["ecg"])
    description = json.loads((output / "dataset_description.json").read_text())
    assert description["DatasetType"] == "derivative"

    page = (output / "index.html").read_text()
    assert html.escape(BAD) in page
    assert BAD not in page
    assert f'href="{stem.relative_to(output)}-unbraid_report.html"' in page
    with (output / "recordings.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert [row["status"] for row in rows] == ["cleaned", "cleaned", "failed"]
    assert rows[1]["bad_channels"] == f"'{BAD}"
    assert rows[1]["heart"] == ",".join(map(str, ica.labels_["ecg"])) != ""

    options = {"n_components": 10, "jobs": 1, "when": "active", "progress": False}
    broken.unlink()
    assert statuses(study.clean_study(root, output, **options)) == ["done before"] * 2
    channels = next((root / "sub-01").rglob("*_channels.tsv"))
    channels.write_text(channels.read_text("utf-8").replace("good", "bad", 1), "utf-8")
    first, second = study.clean_study(root, output, **options)
    assert (first.status, first.bad_channels, second.status) == ("cleaned", ["Fp1"], "done before")
    assert not list(output.rglob(".unbraid-*"))


def test_on_dask_with_some_subjects(root, tmp_path):
    local = {"processes": False, "threads_per_worker": 1, "dashboard_address": None}
    with Client(**local, n_workers=1, protocol="tcp://", host="127.0.0.1") as client:
        options = {"client": client, "n_components": 10, "progress": False}
        (outcome,) = study.clean_study(
            root, tmp_path / "out", subjects=["01"], remove="mains", **options
        )
    assert [item["label"] for item in outcome.removed] == ["mains"]
    assert not (tmp_path / "out" / "sub-02").exists()


def test_a_killed_worker_costs_only_its_recording(monkeypatch):
    def process(task, threads):
        if task.recording.name == "first":
            os.kill(os.getpid(), signal.SIGKILL)
        return SimpleNamespace(recording=task.recording.name)

    monkeypatch.setattr(study, "process", process)
    tasks = [SimpleNamespace(recording=Path(name), failure=str) for name in ("first", "second")]
    first, second = study._on_joblib(tasks, jobs=1)
    assert "killed" in first
    assert second.recording == "second"


def test_refusals(root, tmp_path):
    for output, options, cause in [
        (root / "sub-01", {}, "among the raw data"),
        (tmp_path / "out", {"remove": "blinks"}, "by label"),
        (tmp_path / "out", {"subjects": ["09"]}, "no recordings of sub-09"),
    ]:
        with pytest.raises(ValueError, match=cause):
            study.clean_study(root, output, **options)
    with pytest.raises(ValueError, match="has no recordings"):
        study.clean_study(tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (tmp_path / "index.html").write_text("someone's page")
    with pytest.raises(ValueError, match="holds another data set"):
        study.clean_study(root, tmp_path)
