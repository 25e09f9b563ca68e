import base64
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.linalg import toeplitz
from scipy.signal import istft, lfilter, stft


@pytest.fixture
def room(unbraid):
    if "sndfile" in unbraid.lacks:
        pytest.skip("this build reads no audio")
    unbraid("simulate --preset room --samples 64000 -o truth")
    return soundfile.read(unbraid.folder / "truth/mixture.wav")[0]


def test_a_room_needs_no_options_and_keeps_its_levels(unbraid, room):
    result = unbraid.json("separate truth/mixture.wav -o result --no-report")
    assert result["model"]["kind"] == "convolutive"
    score = unbraid.json("score truth result")["score"]
    assert score["sdr"] > 12
    assert score["sir"] > score["sdr"]
    assert score["state_accuracy"] > 0.85
    sources = soundfile.read(unbraid.folder / "result/sources.wav")[0]
    assert np.allclose(sources.sum(axis=1), room[:, 0], atol=1e-3)
    assert np.array_equal(soundfile.read(unbraid.folder / "result/source1.wav")[0], sources[:, 1])

    unbraid("apply result/model.json truth/mixture.wav -o again.npy --posteriors-out p.npy")
    assert np.array_equal(unbraid.load("again.npy"), sources)
    assert np.allclose(unbraid.load("p.npy").reshape(-1, 2).sum(axis=1), 1, atol=1e-5)
    unbraid.refuses("apply result/model.json truth/mixture.wav --rate 8000 -o x.npy", 1, "16000 Hz")
    unbraid.refuses("apply truth/model.json truth/mixture.wav -o x.npy", 1, "has no filters")
    unbraid.refuses("simulate result/model.json -o x", 1, "with responses")


def test_a_long_recording_is_cleaned_without_seams(unbraid, room):
    """It repeats every 4 s, so what is left must too, over the ends of chunks and pieces."""
    unbraid("fit truth/mixture.wav -o model.json")
    hop = unbraid.load("model.json")["separation"]["frame"] // 4
    period = len(room) // hop * hop
    unbraid.save("long.npy", np.tile(room[:period].astype(np.float32), (40, 1)))
    unbraid("clean model.json long.npy --remove 0 -o cleaned.npy")
    repeats = unbraid.load("cleaned.npy").reshape(40, period, 2)[1:-1]
    assert np.abs(repeats - repeats[0]).max() < 1e-6
    assert 0.05 < repeats.var() / room.var() < 0.7


def test_settings_of_other_models_are_refused(unbraid, room):
    fit = "fit truth/mixture.wav -o model.json"
    unbraid.refuses(f"{fit} --model convolutive --order 2", 2, "takes no order")
    unbraid.refuses(f"{fit} --model independent --dereverberate", 2, "only the convolutive")
    assert unbraid.json(f"{fit} --channels 0 --dereverberate")["model"]["kind"] == "convolutive"


def test_damaged_filters_are_refused(unbraid, room):
    unbraid("fit truth/mixture.wav -o model.json --iterations 0")
    good = unbraid.load("model.json")
    layer = good["separation"]
    values = np.frombuffer(base64.b64decode(layer["demix"]["values"]), "<c8")
    assert values.size == (layer["frame"] // 2 + 1) * 2 * 2

    def demix(**changes):
        return {"separation": {**layer, "demix": {**layer["demix"], **changes}}}

    for change, cause in (
        (demix(values=base64.b64encode(values * np.float32("nan")).decode()), "finite complex"),
        (demix(values="AAAA"), "separation.demix.values"),
        (demix(taps=1000), "64 at most"),
        ({"separation": {**layer, "frame": 1001}}, "separation.frame"),
        ({"separation": None}, "separation.frame"),
        ({"microphones": [0, 7]}, "channels below 2"),
        ({"levels": [1, 0]}, "levels"),
        ({"step": 0}, "step"),
        ({"echoes": [{}]}, "echoes"),
    ):
        unbraid.save("bad.json", {**good, **change})
        unbraid.refuses("apply bad.json truth/mixture.wav -o x.npy", 1, cause)


def test_the_score_with_taps_is_the_least_squares_projection(unbraid):
    rng = np.random.default_rng(0)
    truth = lfilter([1], [1, -0.8], rng.standard_normal((5000, 2)), axis=0)
    found = lfilter([0.2, 1, -0.5], [1], truth @ [[0.1, 1], [1, 0.3]], axis=0)
    found += 0.1 * rng.standard_normal(found.shape)
    (unbraid.folder / "truth").mkdir()
    unbraid.save("truth/sources.npy", truth)
    unbraid.save("found.npy", found)
    scores = unbraid.json("score truth found.npy --taps 6")["score"]["sources"]

    truth, found = (np.pad(side - side.mean(axis=0), ((0, 5), (0, 0))) for side in (truth, found))
    lagged = [toeplitz(source, np.zeros(6)) for source in truth.T]
    for i, score in enumerate(scores):
        estimate = found[:, 1 - i]
        own, both = (a @ np.linalg.lstsq(a, estimate)[0] for a in (lagged[i], np.hstack(lagged)))
        assert score["estimate"] == 1 - i
        for name, rest in (("sdr", estimate - own), ("sir", both - own)):
            assert score[name] == pytest.approx(10 * np.log10(own @ own / (rest @ rest)), abs=1e-4)


def through(layer, waves):
    """A layer of the model file as documented: to microphones x sources x samples."""
    window = {"nperseg": layer["frame"], "noverlap": layer["frame"] * 3 // 4}

    def filtered(bank, spectra):
        bins, inputs, frames = spectra.shape
        lags = [*range(bank["delay"], bank["delay"] + bank["taps"]), 0]
        past = [np.pad(spectra, ((0, 0), (0, 0), (lag, 0)))[:, :, :frames] for lag in lags]
        values = np.frombuffer(base64.b64decode(bank["values"]), "<c8")
        return np.einsum("foli,lfit->foit", values.reshape(bins, -1, len(lags), inputs), past)

    outputs = filtered(layer["demix"], stft(waves, **window)[2].swapaxes(0, 1)).sum(axis=2)
    return istft(np.moveaxis(filtered(layer["remix"], outputs), 0, -2), **window)[1]


def test_a_saved_model_means_what_the_documentation_says(unbraid):
    """The file stands for users' saved models: never change it."""
    path = Path(__file__).parents[1] / "cli/format-1/convolutive.json"
    model = json.loads(path.read_text())
    x = np.random.default_rng(0).standard_normal((12800, 2))
    unbraid.save("x.npy", x)
    unbraid(["apply", path, "x.npy", "-o", "sources.npy"])
    images = through(model["separation"], (x - model["mean"]).T)
    for j, source in enumerate(unbraid.load("sources.npy").T):
        expected = through(model["echoes"][j], images[:, j])[0, 0, : len(x)]
        assert np.abs(source - expected)[4000:-2000].max() < 1e-3 * source.std()
