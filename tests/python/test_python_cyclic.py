import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from unbraid import Separator, load

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from hearts import decibels, f1, pregnancy


@pytest.fixture(scope="module")
def fitted():
    scene, hearts = pregnancy(0, {"premature": 0.15, "ventricular": True}, seconds=30, rate=250)
    return Separator(model="cyclic", rate=250).fit(scene.values), scene.values, hearts


def test_beats_come_by_source(fitted):
    separator, values, hearts = fitted
    for beats, heart, cycle in zip(
        separator.beats(values), hearts, separator.model_.cycles, strict=True
    ):
        assert f1(beats.time, heart.beats) > 0.97
        assert beats.ectopic.sum() == heart.ectopic.sum()
        assert_allclose(beats.sample, 250 * beats.time, atol=0.5)
        assert_allclose(beats.interval[1:], np.diff(beats.time))
        assert_array_equal(beats.stretches.start, np.arange(0, 30, 5))
        assert cycle.period == pytest.approx(np.median(np.diff(heart.beats)), rel=0.02)
        assert abs(abs(cycle.waveform).max(1).argmax() - cycle.peak) < 10


def test_keep_and_remove_add_up(fitted):
    separator, values, (_, foetus) = fitted
    kept = separator.clean(values, keep=[1])
    assert decibels(foetus.waveform, kept - foetus.waveform) > 10
    assert_allclose(kept + separator.clean(values, [1]), values, atol=1e-12)
    assert_array_equal(
        separator.transform(values)[:, 1], kept[:, separator.model_.cycles[1].channel]
    )
    assert_array_equal(separator.clean(values, "heart"), separator.clean(values, [0, 1]))


def test_the_model_survives_a_file_and_a_pickle(fitted, tmp_path):
    separator, values, _ = fitted
    separator.save(tmp_path / "model.json")
    for copy in load(tmp_path / "model.json"), pickle.loads(pickle.dumps(separator)):
        assert copy.model_.to_json() == separator.model_.to_json()
        assert_array_equal(copy.beats(values)[1].time, separator.beats(values)[1].time)
    assert "Heart rate" in separator.report(values).html


def test_what_is_missing_is_named(fitted, draw):
    with pytest.raises(ValueError, match="sampling rate"):
        Separator(model="cyclic").fit(fitted[1])
    with pytest.raises(ValueError, match="of a kind that has none"):
        _ = fitted[0].mixing_
    with pytest.raises(ValueError, match="cyclic"):
        Separator(max_iter=0).fit(draw.mixture).beats(draw.mixture)
