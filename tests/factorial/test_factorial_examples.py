import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
PROGRAM = os.environ.get("UNBRAID_PROGRAM", ROOT / "build" / "unbraid")


def table(folder, example, options):
    """Runs an example, checks that it drew its picture, and returns its rows by name."""
    command = [sys.executable, ROOT / "examples" / f"{example}.py", "--program", PROGRAM]
    printed = subprocess.check_output([*command, "-o", folder, *options.split()], text=True)
    assert (folder / f"{example}.png").read_bytes().startswith(b"\x89PNG")
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines() if line[:2] == "| "]
    return {name: cells for name, *cells in rows[1:]}


def test_the_published_experiment(tmp_path):
    rows = table(tmp_path, "snoussi", "--draws 3 --iterations 2 --timed-samples 20000")
    assert list(rows) == ["EM", "Viterbi-EM", "Gibbs-EM", "Metropolis"]
    for cells in rows.values():
        index, sdr, blind_index, blind_sdr = map(float, cells[1:5])
        assert max(index, blind_index) < -20
        assert min(sdr, blind_sdr) > 6.5


def test_appliances_are_split(tmp_path):
    rows = table(tmp_path, "appliances", "--days 3")
    assert list(rows) == ["fridge", "kettle", "washer", "the rest"]
    for cells in rows.values():
        true_energy, energy, error, least, most = map(float, cells)
        assert least <= energy <= most
        assert abs(energy - true_energy) <= 0.1 + 0.02 * true_energy
        assert error < 4
    names = "fridge,kettle,washer,rest"
    assert (tmp_path / "split" / "sources.csv").read_text().startswith(f"time [s],{names}")
    assert (tmp_path / "split" / "states.csv").read_text().startswith(f"time [s],{names}")
    page = (tmp_path / "split" / "report.html").read_text()
    findings = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    layers = findings["stack"]["layers"]
    assert [layer["name"] for layer in layers] == names.split(",")
    total = np.loadtxt(tmp_path / "total.csv", skiprows=1)
    spans = total.reshape(-1, findings["stack"]["span"]).mean(1)
    np.testing.assert_allclose(np.sum([layer["means"] for layer in layers], 0), spans, atol=1)
