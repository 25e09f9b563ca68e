import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


class Program:
    """Runs unbraid in a folder of the test's own."""

    path = Path(os.environ.get("UNBRAID_PROGRAM", ROOT / "build" / "unbraid")).resolve()

    def __init__(self, folder):
        self.folder = folder
        lists = (self.path.parent / "target.txt").read_text().splitlines()
        self.emulator, self.lacks = (line.split(";") if line else [] for line in lists)

    def command(self, line):
        return [*self.emulator, self.path, *(line.split() if isinstance(line, str) else line)]

    def __call__(self, line, status=0, **options):
        done = subprocess.run(
            self.command(line),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
            **options,
        )
        assert done.returncode == status, done.stderr
        return done

    def json(self, line):
        return json.loads(self(f"{line} --json").stdout)

    def refuses(self, line, status, cause, **options):
        """The command fails with one message, and leaves the folder as it was."""
        before = self.contents()
        done = self(line, status, **options)
        assert cause in done.stderr
        assert done.stderr.count("unbraid: ") == 1
        assert done.stdout == ""
        assert self.contents() == before

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

    def save(self, name, content):
        if name.endswith(".npy"):
            np.save(self.folder / name, content)
        else:
            (self.folder / name).write_text(json.dumps(content, default=np.ndarray.tolist))

    def load(self, name):
        path = self.folder / name
        return np.load(path) if name.endswith(".npy") else json.loads(path.read_text())

    def save_table(self, name, header, values):
        np.savetxt(self.folder / name, values, delimiter=",", header=header, comments="")

    def load_table(self, name):
        return np.genfromtxt(self.folder / name, delimiter=",", names=True)


@pytest.fixture
def unbraid(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def mixture(unbraid):
    """x.npy, and model.json with its true model."""
    unbraid("simulate --samples 4000 -o .")
    (unbraid.folder / "mixture.npy").rename(unbraid.folder / "x.npy")
    return unbraid.load("x.npy")


@pytest.fixture
def plain_build(unbraid):
    if b"san_init" in unbraid.path.read_bytes():
        pytest.skip("sanitizers reserve terabytes of address space, and start threads")
