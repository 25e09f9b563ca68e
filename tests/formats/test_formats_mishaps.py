"""What can go wrong while a command runs."""

import os
import subprocess
import sys

import numpy as np
import pytest
from recordings import noise, save_model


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


@pytest.mark.parametrize(("kind", "gain"), [("f8", 1e308), ("f4", 1e38)])
def test_a_model_that_overflows_writes_nothing(unbraid, kind, gain):
    values = noise(200, 2).astype(kind) * 100
    values[0] = np.nan
    unbraid.save("x.npy", values)
    save_model(unbraid, [1, gain])
    unbraid.refuses("clean model.json x.npy --remove 0 -o y.npy", 1, "overflows at sample 1")
    save_model(unbraid, [1, 2])
    unbraid("clean model.json x.npy --remove 0 -o y.npy")
    assert np.isnan(unbraid.load("y.npy")).any(axis=1).sum() == 1


def test_a_huge_variance_writes_nothing(unbraid):
    unbraid.save("x.npy", noise(200, 1))
    source = {"initial": [1], "transitions": [[1]], "means": [0], "variances": [1e308]}
    model = {"model": "factorial", "mixing": [[2]], "noise_covariance": [[1]], "sources": [source]}
    unbraid.save("model.json", {"format": 1} | model)
    unbraid.refuses("clean model.json x.npy --remove 0 -o y.npy", 1, "no likelihood")
