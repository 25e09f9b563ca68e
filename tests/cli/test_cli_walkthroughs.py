"""Runs the commands of each walk-through: on a simulated recording, and on its own if at hand."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mne
import numpy as np
import pytest
from scipy import signal
from simulated_head import simulate

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from hearts import pregnancy

DOCS = Path(__file__).parents[2] / "docs"

pytestmark = pytest.mark.parametrize("real", [False, True], ids=["simulated", "real"])


def fetch(unbraid, name):
    path = Path(os.environ.get("UNBRAID_DATA", ""), name)
    if not path.exists():
        pytest.skip(f"UNBRAID_DATA has no {name}")
    shutil.copy(path, unbraid.folder)


def follow(unbraid, page):
    """Returns what the page's Python blocks print, and what their last comments say they do."""
    environment = os.environ | {"PATH": f"{unbraid.path.parent}{os.pathsep}{os.environ['PATH']}"}
    environment["PYTHONPATH"] = str(unbraid.path.parent / "python")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert len(blocks) > 1
    printed, promised = [], []
    for language, code in blocks:
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=unbraid.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, code + done.stderr
        if language == "python" and (promise := re.search(r"print\(.*  # (.*)\n$", code)):
            printed.append(done.stdout.strip())
            promised.append(promise[1])
    return printed, promised


def test_removing_blinks(unbraid, real):
    if real:
        fetch(unbraid, "eeg/S001R03.edf")
    else:
        raw = simulate(rate=160, seconds=30).raw(1.0)
        mne.export.export_raw(unbraid.folder / "S001R03.edf", raw, verbose="error")
    shutil.copy(unbraid.folder / "S001R03.edf", unbraid.folder / "another-run.edf")
    follow(unbraid, "eeg-blinks.md")

    def forehead(name):
        raw = mne.io.read_raw(unbraid.folder / name, preload=True, verbose="error")
        front = next(name for name in raw.ch_names if name.startswith("Fp1"))
        return raw.filter(1, None, verbose="error").get_data(front)[0]

    before = forehead("S001R03.edf")
    blinks = signal.find_peaks(before, height=before.max() / 2, distance=80)[0]
    for name in ("cleaned.edf", "another-run-cleaned.edf", "cleaned.set"):
        assert abs(forehead(name)[blinks].mean()) < 0.25 * before[blinks].mean()


def test_extracting_a_foetal_ecg(unbraid, real):
    if real:
        fetch(unbraid, "foetal/a01.hea")
        fetch(unbraid, "foetal/a01.dat")
    else:
        values = pregnancy(0, seconds=20, rate=250)[0].values
        np.round(1000 * values).astype("<i2").tofile(unbraid.folder / "a01.dat")
        (unbraid.folder / "a01.hea").write_text("a01 4 250\n" + "a01.dat 16 10/uV\n" * 4)
    shutil.copy(unbraid.folder / "a01.hea", unbraid.folder / "later.hea")
    printed, promised = follow(unbraid, "foetal-ecg.md")
    assert printed == promised if real else len(printed) == len(promised)
    assert (unbraid.folder / "later.csv").read_text() == (
        unbraid.folder / "ecg/beats.csv"
    ).read_text()
