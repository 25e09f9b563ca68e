"""What can go wrong while a command runs."""

import os
import subprocess
import sys

import numpy as np
import pytest
from recordings import noise


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot shrink there")
@pytest.mark.parametrize("kind", ["f8", ">f4"])
@pytest.mark.parametrize("output", ["-", "pipe.npy"])
def test_an_input_that_shrinks_is_an_error(unbraid, kind, output):
    unbraid.save("x.npy", noise(400_000).astype(kind))
    os.mkfifo(unbraid.folder / "pipe.npy")
    with (
        subprocess.Popen(
            unbraid.command(f"convert x.npy -o {output}"),
            cwd=unbraid.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as run,
        run.stdout if output == "-" else (unbraid.folder / output).open("rb") as pipe,
    ):
        pipe.read(1)  # the program now waits for room in the pipe
        os.truncate(unbraid.folder / "x.npy", 4096)
        pipe.read()
        assert b"shrank" in run.stderr.read()
    assert run.returncode == 1


@pytest.mark.parametrize(
    ("kind", "variance", "scale"),
    [("independent", 1, 1e200), ("independent", 1, 1e30), ("factorial", 1e308, 1)],
)
def test_a_model_that_overflows_writes_nothing(unbraid, kind, variance, scale):
    unbraid.save("x.npy", noise(200, 2).astype("f4") * 100)
    source = {"initial": [1], "transitions": [[1]], "means": [0], "variances": [variance]}
    matrices = {"mixing": np.full((2, 1), 2 * scale), "unmixing": np.full((1, 2), scale)}
    model = {"format": 1, "model": kind, "noise_covariance": np.eye(2), "sources": [source]}
    unbraid.save("model.json", model | matrices)
    unbraid.refuses("clean model.json x.npy --remove 0 -o y.npy", 1, "unbraid: ")
