import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from unbraid import Separator, preset

TYPES = ["f8", "f4", "f2", "i1", "u1", "i2", "u2", "i4", "u4", "i8", ">f8", ">f4", ">i2", "?"]
STEPS = st.sampled_from([-3, -1, 1, 2])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(TYPES), st.sampled_from("CF"), STEPS, STEPS, st.integers(1, 300))
def test_any_type_and_layout_gives_the_plain_product(fitted, dtype, order, down, across, rows):
    block = np.random.default_rng(rows).uniform(0, 100, (rows, 9)).astype(dtype, order)
    values = block[::down, ::across][:, :3]
    sources = fitted.transform(values)
    assert sources.dtype == (np.float32 if dtype in ("f4", "f2", ">f4") else np.float64)
    expected = (values.astype(float) - fitted.mean_) @ fitted.components_.T
    assert_allclose(sources, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("row", [2.0, [1.0, 2.0, 3.0]])
def test_broadcast_arrays(fitted, row):
    values = np.broadcast_to(row, (5000, 3))
    assert_array_equal(fitted.transform(values), fitted.transform(values.copy()))


def mapped(values, folder):
    np.save(folder / "values.npy", values)
    return np.load(folder / "values.npy", mmap_mode="r")


LAYOUTS = {
    "float64": lambda values, _: values,
    "float32": lambda values, _: values.astype(np.float32),
    "int16": lambda values, _: (values * 1000).astype(np.int16),
    "int32": lambda values, _: (values * 1e6).astype(np.int32),
    "channels first": lambda values, _: np.asfortranarray(values),
    "strided": lambda values, _: np.repeat(values, 2, axis=1)[::-1, ::2],
    "mapped": mapped,
    "frame": lambda values, _: pd.DataFrame(values, columns=list("abc")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_recording_is_not_copied(layout, tmp_path, worst_match):
    draw = preset("gaussian", n_components=3).sample(60_000)
    values = LAYOUTS[layout](draw.mixture, tmp_path)
    separator = Separator(model="independent", states=1, order=2).fit(values[:1000])
    tracemalloc.start()
    separator.fit(values).score(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.asarray(values).nbytes / 4
    truth = draw.sources[::-1] if layout == "strided" else draw.sources
    assert worst_match(truth, separator.transform(values)) > 0.99


def test_every_kind_of_missing_value_is_a_gap(draw):
    holed = draw.mixture.copy()
    holed[100:150, 1] = np.nan
    expected = Separator().fit(holed)
    assert np.isnan(expected.transform(holed)[100:150]).all()
    masked = np.ma.array(np.nan_to_num(holed, nan=3), mask=np.isnan(holed))
    nullable = pd.DataFrame(holed).astype("Float64")
    for values in (masked, nullable):
        assert_array_equal(Separator().fit(values).components_, expected.components_)
        assert_array_equal(expected.transform(values), expected.transform(holed))


def test_unusable_samples_stay_out_of_the_fit(draw):
    unusable = np.arange(4000) >= 3000
    spoilt = draw.mixture.copy()
    spoilt[unusable] = np.random.default_rng(0).normal(size=(1000, 3))
    separator = Separator(model="independent").fit(spoilt, unusable=unusable)
    assert 2900 < separator.model_.n_samples <= 3000


def test_lengths_may_stand_second_as_in_hmmlearn(fitted, draw):
    values, lengths = draw.mixture, [1500, 2500]
    apart = fitted.score(values[:1500]) + fitted.score(values[1500:])
    assert fitted.score(values, lengths) == fitted.score(values, lengths=lengths)
    assert fitted.score(values, lengths) == pytest.approx(apart, abs=0.02)
    assert fitted.score(values) != pytest.approx(apart, abs=0.02)
    assert fitted.score(values, np.ones(4000, int)) == fitted.score(values)
    assert_array_equal(fitted.decode(values, lengths)[1500:], fitted.decode(values[1500:]))
    named = Separator().fit(values, lengths=lengths).model_
    assert Separator().fit(values, np.array(lengths)).model_.to_json() == named.to_json()
    assert Separator().fit(values).model_.to_json() != named.to_json()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lengths": [4000, 1]}, "segment 1 ends past"),
        ({"y": [1000, 1000]}, "segments hold 2000 samples"),
        ({"lengths": [-1, 4001]}, "lengths must list"),
        ({"lengths": [2000.5, 1999.5]}, "lengths must list"),
        ({"lengths": 4000}, "lengths must list"),
        ({"unusable": [True]}, "4000 booleans"),
        ({"unusable": np.arange(4000)}, "4000 booleans"),
        ({"channel_names": ["a"]}, "1 names were given to 3 channels"),
    ],
)
def test_bad_descriptions_of_a_recording(draw, options, cause):
    with pytest.raises(ValueError, match=cause):
        Separator().fit(draw.mixture, **options)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.eye(3), "too few samples"),
        (np.ones((3, 5000)), "arrays are samples x channels"),
        (np.ones((50, 2), "timedelta64[s]"), "real numbers"),
        (np.ones((50, 2), complex), "Complex"),
    ],
)
def test_bad_recordings(values, cause):
    with pytest.raises(ValueError, match=cause):
        Separator().fit(values)


def test_clean_takes_out_the_chosen_sources(fitted, draw):
    values = draw.mixture
    expected = values - fitted.transform(values)[:, [0, 2]] @ fitted.mixing_[:, [0, 2]].T
    for remove in ([0, 2], {2, 0}, range(0, 3, 2), np.array([True, False, True]), (0, -1)):
        assert_allclose(fitted.clean(values, remove), expected, atol=1e-10)
    assert_allclose(fitted.clean(values, keep=1), expected, atol=1e-10)
    assert_array_equal(fitted.clean(values, []), values)


@pytest.mark.parametrize("remove", [3, [0.5], "1", True, [True]])
def test_clean_refuses_what_is_no_source(fitted, draw, remove):
    with pytest.raises(ValueError, match="sources"):
        fitted.clean(draw.mixture, remove)
