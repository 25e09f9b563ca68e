"""States and posteriors go from a mapped file to a mapped file."""

import numpy as np
import pytest
from numpy.lib.format import open_memmap

from unbraid import Separator


@pytest.fixture(scope="module")
def channels():
    rng = np.random.default_rng(0)
    loud = rng.integers(0, 2, (60, 2)).repeat(50, axis=0)
    return rng.standard_normal(loud.shape) * (1 + 3 * loud) @ rng.standard_normal((2, 2))


@pytest.fixture(scope="module")
def separator(channels):
    return Separator(states=2, order=0).fit(channels)


def test_outputs_fill_mapped_files(tmp_path, channels, separator):
    np.save(tmp_path / "x.npy", channels)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for method, dtype in [(separator.decode, np.int16), (separator.posteriors, np.float32)]:
        expected = method(channels)
        path = tmp_path / f"{method.__name__}.npy"
        out = open_memmap(path, "w+", dtype, expected.shape)
        assert method(mapped, out=out) is out
        out.flush()
        np.testing.assert_allclose(np.load(path), expected, atol=1e-6)


def test_an_unfit_output_is_refused(channels, separator):
    shape = (len(channels), 4)
    frozen = np.zeros(shape)
    frozen.flags.writeable = False
    for out, cause in [
        (np.zeros((len(channels) - 1, 4)), "shape"),
        (np.zeros(shape, np.int16), "float32 or float64"),
        (np.zeros(shape, ">f8"), "float32 or float64"),
        (np.zeros(shape, order="F"), "C order"),
        (frozen, "writable"),
    ]:
        with pytest.raises(ValueError, match=cause):
            separator.posteriors(channels, out=out)
    shared = np.zeros(shape)
    with pytest.raises(ValueError, match="overlap"):
        separator.posteriors(shared[:, :2], out=shared)
