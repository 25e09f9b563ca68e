import os
import subprocess
import sys
from pathlib import Path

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
        true_energy, energy, error = map(float, cells)
        assert abs(energy - true_energy) <= 0.1 + 0.02 * true_energy
        assert error < 4
