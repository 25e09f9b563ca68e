import os
import subprocess

import numpy as np
import pytest
import scipy.io
import soundfile
from hdf5storage import savemat


@pytest.fixture(scope="session")
def run():
    """Runs a command as a user would: nothing in its environment leads back to the checkout."""

    def run_command(*command, cwd=None, **variables):
        unwanted = ("PYTHONPATH", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE")
        inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
        environment = inherited | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_command


@pytest.fixture
def check_program(run, tmp_path):
    """An installed program finds the module of each format that has one."""
    values = np.random.default_rng(0).laplace(size=(500, 2)).astype(np.float32) / 10
    soundfile.write(tmp_path / "x.wav", values, 8000, "FLOAT")
    np.savez_compressed(tmp_path / "x.npz", values)
    scipy.io.savemat(tmp_path / "old.mat", {"x": values}, do_compression=True)
    savemat(str(tmp_path / "new.mat"), {"x": values}, format="7.3", store_python_metadata=False)

    def check(program):
        for name in ("x.wav", "x.npz", "old.mat", "new.mat"):
            run(program, "convert", name, "-o", "read.npy", cwd=tmp_path)
            assert np.array_equal(np.load(tmp_path / "read.npy"), values)
        run(program, "separate", "x.wav", "-o", "result", cwd=tmp_path)
        assert (tmp_path / "result" / "model.json").exists()

    return check
