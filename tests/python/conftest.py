"""The package under test is the one that CMake lays out beside the program."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAM = os.environ.get("UNBRAID_PROGRAM", Path(__file__).parents[2] / "build" / "unbraid")
PACKAGE = str(Path(PROGRAM).resolve().parent / "python")
sys.path.insert(0, PACKAGE)


@pytest.fixture
def package_on_path(monkeypatch):
    """Lets child interpreters import it too."""
    monkeypatch.setenv("PYTHONPATH", PACKAGE)


@pytest.fixture(scope="session")
def draw():
    from unbraid import preset

    made = preset("demo", n_components=3, random_state=1).sample(4000)
    for array in made:
        array.flags.writeable = False
    return made


@pytest.fixture(scope="session")
def fitted(draw):
    from unbraid import Separator

    return Separator(model="independent").fit(draw.mixture)


@pytest.fixture(scope="session")
def worst_match():
    """The correlation of the true source that the estimates match least."""

    def measure(truth, estimates):
        count = truth.shape[1]
        return np.abs(np.corrcoef(truth.T, estimates.T)[:count, count:]).max(axis=1).min()

    return measure
