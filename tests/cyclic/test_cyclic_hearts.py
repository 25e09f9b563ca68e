"""Through the program, on the simulated hearts of the benchmarks."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wfdb

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from hearts import SCENARIOS, Scene, decibels, f1, pregnancy, single_channel, twins

SHORT = {"seconds": 20, "rate": 250}


def beats_in(unbraid, name="out/beats.csv"):
    table = pd.read_csv(unbraid.folder / name)
    assert list(table) == ["source", "sample", "time"]
    return [beats["time"].to_numpy() for _, beats in table.groupby("source")]


def separate(unbraid, scene, options=""):
    unbraid.save("x.npy", scene.values)
    line = f"separate x.npy --rate {scene.rate} --model cyclic --no-report -o out {options}"
    return unbraid.json(line), beats_in(unbraid)


def assert_no_heart(unbraid, scene):
    unbraid.save("x.npy", scene.values)
    line = f"separate x.npy --rate {scene.rate} --model cyclic"
    unbraid.refuses(line, 1, "nothing in the recording repeats")


def cleaned(unbraid, scene, options):
    unbraid(f"clean out/model.json x.npy --rate {scene.rate} {options} -o y.npy")
    return unbraid.load("y.npy")


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_heart_is_found_and_no_other(unbraid, name):
    scene, hearts = SCENARIOS[name](10)
    _, found = separate(unbraid, scene)
    assert len(found) == len(hearts)
    for heart in hearts:
        assert max(f1(beats, heart.beats) for beats in found) > 0.97


def test_a_sharp_foetus_does_not_take_the_mother_for_its_ectopic_beats(unbraid):
    scene, hearts = twins(100)
    _, found = separate(unbraid, scene)
    assert min(max(f1(beats, heart.beats) for beats in found) for heart in hearts) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_no_heart(unbraid, seed):
    assert_no_heart(unbraid, Scene(seed, rate=250).noise().muscle().spikes().mains().drift())


@pytest.mark.parametrize(("size", "per_second"), [(1, 1), (1, 2), (3, 4), (10, 3)])
@pytest.mark.parametrize("seed", range(8))
def test_sharp_spikes_at_random_times_are_no_heart(unbraid, seed, size, per_second):
    assert_no_heart(unbraid, Scene(seed, rate=250).noise().spikes(size, per_second))


@pytest.mark.parametrize("loss", ["missing", "flat", "drowned", "foetus gone"])
def test_no_beats_are_invented_where_the_signal_is_lost(unbraid, loss):
    scene, (mother, foetus) = pregnancy(1, rate=250)
    lost = scene.between(20, 30)
    scene.values[lost] = {
        "missing": np.nan,
        "flat": 0,
        "drowned": 30 * scene.random.normal(size=scene.values[lost].shape),
        "foetus gone": (scene.values - foetus.waveform)[lost],
    }[loss]
    _, found = separate(unbraid, scene)
    stretches = pd.read_csv(unbraid.folder / "out/confidence.csv").query("source == 1")
    inside = stretches["start"].between(20, 25)
    assert stretches["confidence"][inside].max() < 0.1
    assert stretches["confidence"][~inside].min() > 0.85
    assert not ((found[1] > 20.5) & (found[1] < 29.5)).any()
    assert f1(found[1], foetus.beats[(foetus.beats < 20) | (foetus.beats > 30)]) > 0.97
    assert (f1(found[0], mother.beats) > 0.98) == (loss == "foetus gone")


def test_a_beat_that_is_dropped_is_not_filled_in(unbraid):
    scene, (_, foetus) = pregnancy(2, **SHORT)
    near = scene.between(foetus.beats[20] - 0.15, foetus.beats[20] + 0.25)
    scene.values[near] -= foetus.waveform[near]
    _, found = separate(unbraid, scene)
    assert f1(found[1], np.delete(foetus.beats, 20)) == 1


def test_cleaning_keeps_the_shape_and_the_gaps(unbraid):
    scene, (mother, foetus) = pregnancy(3, rate=500)
    scene.values[1000:1010, 1] = np.nan
    separate(unbraid, scene)
    kept, rest = cleaned(unbraid, scene, "--keep 1"), cleaned(unbraid, scene, "--remove 0")
    assert decibels(foetus.waveform, kept - foetus.waveform) > 14
    assert decibels(mother.waveform, scene.values - mother.waveform - rest) > 24
    assert (np.isnan(kept) == np.isnan(scene.values)).all()
    assert (np.isnan(rest) == np.isnan(scene.values)).all()
    channel = unbraid.load("out/model.json")["cycles"][1]["channel"]
    source = unbraid.load("out/sources.npy")[2000:, 1]
    np.testing.assert_allclose(source, kept[2000:, channel], atol=1e-6)


@pytest.mark.parametrize(("kind", "gain"), [("muscle", 20), ("brain", 6)])
def test_a_heart_comes_out_of_a_single_channel(unbraid, kind, gain):
    scene, heart, wanted = single_channel(4, kind)
    _, found = separate(unbraid, scene)
    assert [f1(beats, heart.beats) > 0.97 for beats in found] == [True]
    assert decibels(heart.waveform, cleaned(unbraid, scene, "--remove heart") - wanted) > gain


def apply_to(unbraid, scene):
    unbraid.save("later.npy", scene.values)
    done = unbraid(f"apply out/model.json later.npy --rate {scene.rate} --beats-out later.csv")
    return done, beats_in(unbraid, "later.csv")


def test_a_model_applies_with_other_electrodes_at_another_rate(unbraid):
    separate(unbraid, pregnancy(5, **SHORT)[0])
    later, hearts = pregnancy(6, {"per_minute": 95}, {"per_minute": 125}, seconds=20, rate=360)
    _, found = apply_to(unbraid, later)
    assert min(f1(beats, h.beats) for beats, h in zip(found, hearts, strict=True)) > 0.97


def test_a_source_that_is_gone_takes_no_other_heart(unbraid):
    scene, (_, *children) = twins(7, **SHORT)
    _, before = separate(unbraid, scene)
    stays = np.argmax([f1(beats, children[1].beats) for beats in before])
    scene.values -= children[0].waveform
    done, _ = apply_to(unbraid, scene)
    assert set(pd.read_csv(unbraid.folder / "later.csv")["source"]) == {0, stays}
    assert f"source {3 - stays} are known for only 0%" in done.stderr
    done, _ = apply_to(unbraid, Scene(7, **SHORT).noise())
    assert (unbraid.folder / "later.csv").read_text().split() == ["source,sample,time"]


def test_no_interval_spans_two_segments(unbraid):
    scene, (_, foetus) = pregnancy(8, **SHORT)
    parts = {"a.npy": (0, 9), "b.npy": (9, 11), "c.npy": (11, 20)}
    for name, span in parts.items():
        unbraid.save(name, scene.values[scene.between(*span)])
    unbraid(f"separate {' '.join(parts)} --rate 250 --model cyclic -o out")
    outside = (foetus.beats < 9) | (foetus.beats > 11)
    assert f1(beats_in(unbraid)[1], foetus.beats[outside]) > 0.95


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_annotations_are_what_wfdb_reads(unbraid):
    scene, (mother, _) = pregnancy(9, {"per_minute": 52, "premature": 0.15, "ventricular": True})
    found, _ = separate(unbraid, scene, "--wfdb-out out/x")
    table = pd.read_csv(unbraid.folder / "out/beats.csv")
    for source, beats in table.groupby("source"):
        read = wfdb.rdann(str(unbraid.folder / "out/x"), f"qrs{source}")
        assert (list(read.sample), read.fs) == (list(beats["sample"]), 1000)
        assert read.symbol.count("Q") == found["beats"][source]["ectopic"]
        assert read.symbol.count("Q") == (mother.ectopic.sum() if source == 0 else 0)


def test_another_model_suggests_this_one_for_beats_alone(unbraid):
    unbraid.save("x.npy", pregnancy(0, **SHORT)[0].values)
    unbraid.save("y.npy", Scene(0, **SHORT).noise().spikes().values)
    assert "--model cyclic" in unbraid("fit x.npy --rate 250 --order 0 -o m.json").stderr
    assert "--model cyclic" not in unbraid("fit y.npy --rate 250 --order 0 -o m.json").stderr
    unbraid.refuses("apply m.json x.npy --beats-out b.csv", 2, "only --model cyclic")


def test_what_the_model_lacks_is_refused(unbraid):
    separate(unbraid, pregnancy(0, **SHORT)[0], "--sources 3")
    model = unbraid.load("out/model.json")
    assert model["fit"]["notes"] == ["3 sources were asked for, but only 2 could be found."]
    unbraid.refuses("fit x.npy --model cyclic -o m.json", 2, "give --rate")
    unbraid.refuses("fit x.npy --rate 250 --init out/model.json -o m.json", 2, "takes no")
    unbraid.refuses("apply out/model.json x.npy --states-out s.npy", 2, "--beats-out")
    unbraid.refuses("simulate out/model.json -o drawn", 1, "cannot be simulated")
    for field, value in {"period": 9, "peak": 10**6, "channel": 4, "waveform": [[1]]}.items():
        unbraid.save("bad.json", {**model, "cycles": [{**model["cycles"][0], field: value}] * 2})
        unbraid.refuses("apply bad.json x.npy --rate 250 -o s.npy", 1, f"cycles[0].{field}")


def test_a_saved_model_still_opens(unbraid):
    """The file stands for users' saved models: never change it."""
    path = Path(__file__).parents[1] / "cli" / "format-1" / "cyclic.json"
    scene, hearts = pregnancy(0, seconds=20, rate=100, leads=2)
    unbraid.save("x.npy", scene.values)
    unbraid(["apply", path, "x.npy", "--rate", "100", "--beats-out", "b.csv"])
    found = beats_in(unbraid, "b.csv")
    assert len(found) == len(json.loads(path.read_text())["cycles"])
    assert min(f1(beats, h.beats) for beats, h in zip(found, hearts, strict=True)) > 0.95
