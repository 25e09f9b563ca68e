"""The page in headless Chromium, against NumPy, SciPy, MNE and the shell."""

import base64
import io
import os
import subprocess
from pathlib import Path

import mne
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose
from scipy import signal, stats

RATE = 200
GAUSSIAN = {"means": [0], "variances": [1]}
SWITCHING = {"transitions": [[0.99, 0.01], [0.02, 0.98]], "means": [0, 0], "variances": [0.1, 4]}


def save_model(unbraid, mixing, source=SWITCHING, **fields):
    sources = [source] * len(mixing[0])
    model = {"format": 1, "model": "independent", "mixing": mixing, "sources": sources}
    unbraid.save("model.json", model | fields)


def heartbeat(times, per_minute):
    return np.exp(-((((times * per_minute / 60) % 1 - 0.5) * 60 / per_minute / 0.01) ** 2))


@pytest.fixture
def body(unbraid):
    """The sources of x.csv: a heartbeat, a 12.3 Hz rhythm and skewed noise. It has an ECG lead."""
    rng = np.random.default_rng(0)
    times = np.arange(30 * RATE) / RATE
    sources = np.c_[
        9 * heartbeat(times, 72), np.sin(2 * np.pi * 12.3 * times), rng.exponential(size=len(times))
    ]
    sources += 0.1 * rng.normal(size=sources.shape)
    mixing = rng.normal(size=(3, 3))
    lead = 5 - sources[:, 0] + 0.3 * sources[:, 2]
    lead[100:200] = np.nan
    unbraid.save_table("x.csv", "time,a,b,c,ECG", np.c_[times, sources @ mixing.T, lead])
    save_model(unbraid, mixing, channel_names=["a", "b", "c"])
    unbraid("report model.json x.csv -o report.html")
    return sources, lead, mixing


def test_the_table_has_the_true_measures_and_sorts(body, look):
    sources, lead, mixing = body
    report = look()
    parts = mixing**2 * sources.var(0)
    shares = (parts / parts.sum(1, keepdims=True)).mean(0)
    known = np.isfinite(lead)
    assert_allclose(report.numbers("Variance"), 100 * shares, atol=0.06)
    assert_allclose(report.numbers("Kurtosis"), stats.kurtosis(sources), atol=0.06)
    assert_allclose(report.numbers("Beat"), [72, np.nan, np.nan])
    assert report.table()["Peak"][1] == "12.3 Hz"
    correlations = np.corrcoef(lead[known], sources[known].T)[0, 1:]
    assert_allclose(report.numbers("r with ECG"), correlations, atol=0.006)
    assert "time (a clock)" in report.text("#recording")

    for heading, order in [("Kurtosis", "021"), ("Kurtosis", "120"), ("r with ECG", "021")]:
        report.page.get_by_role("button", name=heading).click()
        assert "".join(report.table()["Source"]) == order
        titles = report.page.locator(".card h2").all_text_contents()
        assert titles == [f"Source {source}" for source in order]


def test_a_card_shows_the_source(body, look, unbraid):
    sources, _, mixing = body
    report = look()
    unbraid("apply model.json x.csv --states-out states.npy")
    path = unbraid.load("states.npy")[:, 0]
    arrivals = path[np.r_[True, path[1:] != path[:-1]]]
    assert report.states(0, "Visits") == list(np.bincount(arrivals))
    dwells = 1000 * np.bincount(path) / np.bincount(arrivals) / RATE
    assert_allclose(report.states(0, "Dwell"), dwells, rtol=0.005)
    assert report.states(0, "Expected") == [500, 250]

    card = report.card(0)
    weights = card.locator(".bars > :nth-child(3n)").all_text_contents()
    weights = [float(weight.replace("\u2212", "-")) for weight in weights]
    assert_allclose(weights, mixing[:, 0] * sources[:, 0].std(), rtol=0.05)
    swatches = card.locator(".swatch").evaluate_all("all => all.map(s => s.style.backgroundColor)")
    strokes = card.locator(".close-up .line[d^=M]").evaluate_all(
        "all => all.map(l => l.style.stroke)"
    )
    assert strokes == swatches
    assert len(set(swatches)) == 2

    card.locator(".whole .plot").click(position={"x": 5, "y": 20})
    assert "0 to 8 s" in card.locator(".close-up h3").inner_text()
    card.get_by_label("Later").click()
    assert "8 to 16 s" in card.locator(".close-up h3").inner_text()


def unpack(picture):
    return np.frombuffer(base64.b64decode(picture["bytes"] + "=="), np.uint8)


def heights(picture):
    return picture["low"] + unpack(picture) / 255 * (picture["high"] - picture["low"])


def test_a_long_recording_is_filtered_and_drawn_across_chunks(unbraid, look):
    rng = np.random.default_rng(1)
    samples = 600_000
    sources = signal.lfilter([1], [1, -0.9], rng.laplace(size=(samples, 2)), axis=0)
    sources += np.linspace(0, 500, samples)[:, None]
    unbraid.save("x.npy", sources)
    save_model(unbraid, np.eye(2), rate=RATE, highpass=1)
    unbraid("report model.json x.npy -o report.html")
    studied = look().findings["studied"]
    source = studied["list"][1]
    filtered = signal.sosfiltfilt(signal.butter(4, 1, "high", fs=RATE, output="sos"), sources[:, 1])

    assert source["measures"]["kurtosis"] == pytest.approx(stats.kurtosis(filtered), abs=0.002)
    for close_up in source["closeUps"][1:-1]:
        expected = filtered[close_up["first"] :][: studied["window"]]
        assert_allclose(heights(close_up["trace"])[: len(expected)], expected, atol=0.08)
    outline = heights(source["outline"]).reshape(1000, 4, 3)[1:-1, :3]
    assert_allclose(outline[..., 1].max(1), filtered.reshape(1000, -1).max(1)[1:-1], atol=0.1)
    hertz, density = signal.welch(filtered, RATE, nperseg=512)
    expected = np.interp(np.array(studied["frequencies"]) * RATE, hertz, 10 * np.log10(density))
    assert_allclose(heights(source["spectrum"]), expected, atol=1.3)


def test_glitches_and_gaps_are_shaded_and_not_measured(unbraid, look):
    channels = np.random.default_rng(2).normal(size=(5000, 2))
    clean = np.delete(channels, [*range(1000, 1500), 3000], axis=0)
    channels[1000:1500, 0] = np.nan
    channels[3000, 1] = 1e6
    unbraid.save("x.npy", channels)
    save_model(unbraid, np.eye(2), GAUSSIAN)
    unbraid("report model.json x.npy -o report.html")
    report = look()
    assert_allclose(report.numbers("Kurtosis"), stats.kurtosis(clean), atol=0.06)
    assert "501 samples missing" in report.text("#recording")
    assert report.card(0).locator(".whole .gap").get_attribute("d").count("M") == 101


MARKUP = ["</script><img src=x onerror=alert(1)>", "<!--<script>", "&lt; \u00b5V \U0001f9e0"]


@pytest.mark.parametrize(
    "name",
    [
        'it\'s $(touch made) `touch made` "*" & <b>\u00e9!.csv',
        "-two\nlines\\.csv",
        os.fsdecode(b"latin\xe9'.csv"),
    ],
    ids=["punctuation", "line break", "not UTF-8"],
)
def test_names_stay_text_and_the_copied_command_cleans(unbraid, look, name):
    channels = np.random.default_rng(3).laplace(size=(300, 3))
    unbraid.save_table(name, ",".join(MARKUP), channels)
    save_model(unbraid, np.eye(3), GAUSSIAN)
    (unbraid.folder / "model.json").rename(unbraid.folder / "~ my=model.json")
    words = ["report", "--rate", "50", "--reference", "0", "-o", "report.html", "--"]
    unbraid([*words, "~ my=model.json", name], errors="replace")
    report = look()
    assert report.page.locator("#title").text_content() == os.fsencode(name).decode(
        errors="replace"
    )
    assert report.card(0).locator(".bars > [title]").all_text_contents() == MARKUP
    assert f"r with {MARKUP[0]}" in report.table()
    assert report.page.locator("img").count() == 0

    assert report.page.locator("#copy").is_disabled()
    report.tick(2)
    report.card(0).locator("input").check()
    assert report.page.locator("#table input:checked").count() == 2
    cleaned = unbraid.folder / name.replace(".csv", "-cleaned.csv")
    for mode, kept in [("remove", [0, 1, 0]), ("keep", [1, 0, 1])]:
        report.page.select_option("#mode", mode)
        report.page.click("#copy")
        report.page.wait_for_selector("#copy:text('Copied')")
        command = report.page.evaluate("navigator.clipboard.readText()")
        assert f" --rate 50 --{mode} 0,2 " in command
        environment = os.environ | {"PATH": f"{unbraid.path.parent}:{os.environ['PATH']}"}
        subprocess.run(["bash", "-c", command], cwd=unbraid.folder, env=environment, check=True)
        result = np.loadtxt(cleaned, delimiter=",", skiprows=1)
        assert_allclose(result, channels * kept, atol=1e-5)
    assert not (unbraid.folder / "made").exists()


def test_scalp_maps_agree_with_mne(unbraid, look):
    positions = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    names = list(positions)
    places = np.array([positions[name] / np.linalg.norm(positions[name]) for name in names])
    front_left = np.exp(8 * places @ places[names.index("F3")])
    mixing = np.c_[front_left, -np.exp(8 * places @ places[names.index("P4")])]
    unbraid.save("x.npy", np.random.default_rng(4).normal(size=(1000, 2)) @ mixing.T)
    save_model(unbraid, mixing, GAUSSIAN, channel_names=names)
    unbraid("report model.json x.npy -o report.html")
    report = look()

    # MNE's sphere has the nasion on its equator, 5/4 as far from the top as ours.
    sensors = report.findings["overview"]["scalps"][0]["sensors"]
    assert len(sensors) == len(names)
    distances = np.arccos(places[:, 2]) / (np.pi / 2) * 5 / 4
    directions = np.arctan2(places[:, 1], places[:, 0])
    ours = np.array([sensor["x"] + 1j * sensor["y"] for sensor in sensors])
    errors = dict(zip(names, np.abs(ours - distances * np.exp(1j * directions)), strict=True))
    assert {name: error for name, error in errors.items() if error > 0.04} == {}

    read = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
    red, _, blue, _ = report.card(0).locator("canvas").evaluate(read, [115, 105])
    assert red > blue + 80
    red, _, blue, _ = report.card(1).locator("canvas").evaluate(read, [215, 225])
    assert blue > red + 80


def test_the_player_plays_the_source(unbraid, look):
    times = np.arange(8000) / 8000
    sources = np.c_[np.sin(2 * np.pi * 441 * times) * times, signal.chirp(times, 99, 1, 900)]
    mixing = np.array([[0.4, 0.2], [-0.1, 0.5]])
    soundfile.write(unbraid.folder / "x.wav", sources @ mixing.T, 8000, "FLOAT")
    save_model(unbraid, mixing)
    unbraid("report model.json x.wav -o report.html")
    report = look()
    audio = report.card(1).locator("audio")
    assert audio.evaluate("async audio => (await audio.play(), audio.duration)") == 1
    wav = report.page.evaluate(
        "async () => [...new Uint8Array(await wavFile(unpack(sources[1].sound)).arrayBuffer())]"
    )
    sound, rate = soundfile.read(io.BytesIO(bytes(wav)))
    assert rate == 8000
    assert np.corrcoef(sound, sources[:, 1])[0, 1] > 0.999999
    assert np.abs(sound).max() == pytest.approx(0.9, abs=0.001)


@pytest.mark.parametrize(
    ("preset", "model"),
    [("levels", "independent"), ("snoussi", "factorial"), ("same-spectrum", "coupled")],
)
def test_separate_reports_each_model(unbraid, look, preset, model):
    unbraid(f"simulate --preset {preset} --samples 3000 -o truth")
    unbraid(f"separate truth/mixture.npy --model {model} --sources 2 --states 2 -o .")
    report = look()
    fit = unbraid.load("model.json")["fit"]
    assert model in report.text("#model")
    assert all(note in report.text("#model") for note in fit.get("notes", []))
    assert f"after {fit['iterations']} iteration" in report.text("#convergence")
    assert_allclose(
        report.numbers("Kurtosis"), stats.kurtosis(unbraid.load("sources.npy")), atol=0.06
    )
    path = unbraid.load("states.npy")[:, -1]
    shares = 100 * np.bincount(path[path >= 0], minlength=2) / np.sum(path >= 0)
    assert_allclose(report.states(1, "Time"), shares, atol=0.06)
    unbraid("report model.json truth/mixture.npy -o again.html")
    assert_allclose(look("again.html").states(1, "Time"), shares, atol=0.2)


def test_posterior_means_are_not_filtered_again(unbraid, look):
    unbraid.save("x.npy", np.random.default_rng(6).laplace(size=(2000, 1)).cumsum(0))
    save_model(
        unbraid, [[1, 0.5]], model="factorial", noise_covariance=[[1]], rate=RATE, highpass=20
    )
    unbraid("report model.json x.npy -o report.html")
    unbraid("apply model.json x.npy -o sources.npy")
    source = unbraid.load("sources.npy")[:, 0]
    outline = look().findings["studied"]["list"][0]["outline"]
    assert_allclose([outline["low"], outline["high"]], [source.min(), source.max()], rtol=1e-5)


@pytest.mark.parametrize("channels", [[[1.0, 2.0]] * 3, [[3.0, 0.0]] * 99, [[np.nan, 1.0]] * 99])
def test_next_to_nothing_still_makes_a_page(unbraid, look, channels):
    unbraid.save("x.npy", np.array(channels))
    save_model(unbraid, np.eye(2))
    unbraid("report model.json x.npy -o report.html")
    assert "Too short, or constant" in look().card(1).inner_text()


@pytest.mark.parametrize("extension", ["npy", "wav"])
def test_128_sources_stay_under_10_megabytes_and_draw_on_demand(unbraid, look, extension):
    """These are long enough to fill the page's budget, so an hour takes no more."""
    channels = np.random.default_rng(5).uniform(-1, 1, size=(70_000, 128)).astype(np.float32)
    if extension == "wav":
        soundfile.write(unbraid.folder / "x.wav", channels, 4000)
    else:
        unbraid.save("x.npy", channels)
    names = mne.channels.make_standard_montage("spherical_1005").ch_names[:128]
    source = {
        "transitions": np.full((8, 8), 1 / 8),
        "means": np.arange(8) / 4 - 1,
        "variances": [0.1] * 8,
    }
    save_model(unbraid, np.eye(128), source, rate=RATE, channel_names=names)
    unbraid(f"report model.json x.{extension} -o report.html")
    assert 8e6 < (unbraid.folder / "report.html").stat().st_size < 10e6
    report = look()
    report.page.locator("#table tbody tr").last.locator("td").last.click()
    report.page.wait_for_selector("#source-127.drawn")
    assert report.page.locator(".card.drawn").count() < 10


@pytest.mark.parametrize(("name", "foetal"), [("foetal_ecg.dat", 134), ("cinc2013_a01.csv", 145)])
def test_the_heartbeats_of_a_mother_and_her_foetus(unbraid, look, name, foetal):
    recording = Path(os.environ.get("UNBRAID_DATA", "")) / "ecg" / name
    if not recording.exists():
        pytest.skip(f"UNBRAID_DATA has no ecg/{name}")
    unbraid(["separate", recording.resolve(), "-o", "."])
    beats = np.array(look().numbers("Beat"))
    mother, foetus = np.abs(beats - 81) <= 3, np.abs(beats - foetal) <= 3
    assert mother.any()
    assert foetus.any()
    assert np.all(mother | foetus | np.isnan(beats))
