"""Labels and `--when active` through the command line, against a simulated head's truth."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from simulated_head import EYES, GLANCES, HEART, LABELS, MAINS, MUSCLE, NAMES, simulate

EVERY_LABEL = "eyes,heart,muscle,mains,channel,other"


def store(unbraid, head, channels=None, **fields):
    unbraid.save("x.npy", head.channels if channels is None else channels)
    unbraid.save("model.json", head.model(**fields))


def labels(unbraid):
    return unbraid.json(f"clean model.json x.npy --remove {EVERY_LABEL} -o y.npy")["removals"]


def cleaned(unbraid, options):
    unbraid(f"clean model.json x.npy -o y.npy {options}")
    return unbraid.load("y.npy")


def write_edf(unbraid, head, name="x.edf", **leads):
    mne.export.export_raw(unbraid.folder / name, head.raw(0.3, **leads), verbose="error")


def microvolts(unbraid, name):
    return mne.io.read_raw(unbraid.folder / name, verbose="error").get_data().T * 1e6


@pytest.fixture(scope="module")
def head():
    return simulate()


@pytest.mark.parametrize(("seed", "rate"), [(1, 128), (2, 200), (3, 250), (4, 500), (5, 1024)])
def test_each_source_gets_its_label(unbraid, seed, rate):
    head = simulate(seed, rate)
    head.mixing -= head.mixing[seed] * (seed % 2)  # another reference
    store(unbraid, head, mixing=head.mixing * np.random.default_rng(seed).choice([-1e-3, 50], 10))
    found = labels(unbraid)
    assert [item["label"] for item in found] == LABELS
    assert all(0.6 <= item["confidence"] < 1 for item in found[:6])
    assert "P4" in found[5]["reason"]
    assert int(found[HEART]["reason"].split()[4]) == pytest.approx(60 / 0.85, abs=2)


def test_without_positions_blinks_go_by_their_shape_and_glances_by_the_eog(unbraid, head):
    store(unbraid, head, channel_names=None)
    found = labels(unbraid)
    assert [item["label"] for item in found] == ["eyes", "other", *LABELS[2:]]
    assert found[EYES]["confidence"] <= 0.8

    names = [f"e{c}" for c in range(19)]
    unbraid.save_table(
        "x.csv", ",".join([*names, "HEOG"]), np.c_[head.channels, head.artefacts[:, 1]]
    )
    unbraid.save("model.json", head.model(channel_names=names))
    (found,) = unbraid.json("clean model.json x.csv --remove eyes -o y.csv")["removals"][-1:]
    assert found["source"] == GLANCES
    assert "HEOG" in found["reason"]


@pytest.mark.parametrize("source", [EYES, HEART, MUSCLE, MAINS])
def test_active_halves_the_error_of_removing_the_source(unbraid, head, source):
    store(unbraid, head, labels=[{"label": label, "steady": label == "mains"} for label in LABELS])
    errors = [
        (cleaned(unbraid, f"--remove {source} --when {when}") - head.without(source)).std(0).sum()
        for when in ("active", "always")
    ]
    assert errors[0] < 0.5 * errors[1]


def test_quiet_spans_stay_as_recorded_and_edges_do_not_click(unbraid, head):
    drift = np.outer(np.linspace(-300, 300, len(head.channels)), head.mixing[:, EYES]) + 5000
    channels = head.channels + drift
    store(unbraid, head, channels)
    result = unbraid.json("clean model.json x.npy --remove eyes --when active -o y.npy")
    assert result["removals"][0]["event"] == "blink"
    assert result["removals"][0]["events"] == pytest.approx(len(head.blinks), abs=1)

    store(unbraid, head, channels, labels=[{"label": label} for label in LABELS])
    change = (cleaned(unbraid, "--remove 0 --when active") - channels)[:, 0]
    distance = np.abs(np.arange(len(change))[:, None] - head.blinks).min(1) / head.rate
    assert (change[distance > 0.5] == 0).mean() > 0.98
    blink = head.artefacts[:, EYES] * head.mixing[0, EYES]
    assert_allclose(-change[head.blinks], blink[head.blinks], rtol=0.15)
    assert np.abs(np.diff(change + blink)).max() < np.abs(np.diff(head.brain[:, EYES])).max()


def test_a_saved_chain_leaves_a_recording_without_blinks_alone(unbraid, head):
    write_edf(unbraid, head)
    summary = unbraid("fit x.edf --sources 10 -o model.json").stdout
    sources = unbraid.json("info model.json")["model"]["sources"]
    (blinks,) = (
        i
        for i, label in enumerate(unbraid.load("model.json")["labels"])
        if label.get("event") == "blink"
    )
    assert sources[blinks]["label"] == "eyes"
    assert (
        f"{blinks}  eyes {sources[blinks]['confidence']:.2f}: {sources[blinks]['reason']}"
        in summary
    )

    # In volts, which the model must follow.
    calm = simulate(7)
    calm.mixing = head.mixing
    calm.artefacts[:, EYES] = 0
    unbraid.save_table("calm.csv", ",".join(f"{name} (V)" for name in NAMES), calm.channels * 1e-6)
    result = unbraid.json(f"clean model.json calm.csv --remove {blinks} --when active -o y.csv")
    assert result["removals"][0]["active"] < 0.02
    unbraid.save_table("calm.csv", ",".join(f"{name} (V)" for name in NAMES), head.channels * 1e-6)
    result = unbraid.json(f"clean model.json calm.csv --remove {blinks} --when active -o y.csv")
    assert result["removals"][0]["events"] >= len(head.blinks)


def test_gaps_and_glitches_spoil_nothing_around_them(unbraid, head):
    channels = head.channels
    channels[3000:3100, 4] = np.nan
    channels[head.blinks[0] + 150] += 1e5
    store(unbraid, head, channels)
    result = cleaned(unbraid, "--remove eyes --when active")
    assert_array_equal(result[3000:3100], channels[3000:3100])
    change = np.delete(result - channels, range(3000, 3100), axis=0)
    assert np.abs(change).max() < 1.2 * np.abs(head.channels - head.without(EYES, GLANCES)).max()
    assert np.nanmedian(np.abs(result[head.blinks, 0] - head.without(EYES)[head.blinks, 0])) < 30


def test_leads_help_the_fit_but_stay_as_recorded(unbraid, head):
    write_edf(unbraid, head, EOG=head.artefacts[:, EYES] + head.brain[:, 7])
    assert unbraid.json("fit x.edf --sources 10 -o model.json")["model"]["channels"] == 20
    assert unbraid.json("clean model.json x.edf --remove eyes -o y.edf")["as_recorded"] == ["EOG"]
    unbraid("clean model.json x.edf --remove eyes --all-channels -o z.edf")
    before, spared, changed = (microvolts(unbraid, f"{name}.edf") for name in "xyz")
    assert_array_equal(spared[:, -1], before[:, -1])
    assert changed[:, -1].std() < 0.7 * before[:, -1].std()
    above = signal.sosfiltfilt(
        signal.butter(2, 1, "high", fs=head.rate, output="sos"), spared[:, 0]
    )
    assert np.abs(above[head.blinks].mean()) < 20


def test_the_leads_of_a_heart_are_cleaned(unbraid):
    channels = np.random.default_rng(0).normal(size=(50, 2))
    unbraid.save_table("x.csv", "abdomen,ECG", channels)
    unbraid.save("model.json", {"mixing": np.eye(2)})
    unbraid("clean model.json x.csv --remove 1 -o y.csv")
    assert np.ptp(unbraid.load_table("y.csv")["ECG"]) < 1e-6


def test_labels_mix_with_numbers_and_refusals_are_clear(unbraid, head):
    store(unbraid, head, labels=[{"label": name.replace("mains", "other")} for name in LABELS])
    result = unbraid.json("clean model.json x.npy --remove 7-8,Heart,mains,eyes -o y.npy")
    assert result["removed"] == [0, 1, 2, 7, 8]
    assert result["notes"] == ["No source is labelled mains."]
    assert unbraid.json("clean model.json x.npy --keep other,0 -o y.npy")["removed"] == [1, 2, 3, 5]
    unbraid.refuses("clean model.json x.npy --keep mains -o z.npy", 1, "no source has that label")
    unbraid.refuses("clean model.json x.npy --remove eye -o z.npy", 2, "labels are eyes, heart")
    store(unbraid, head, rate=None)
    for options in ("--remove eyes", "--remove 0 --when active"):
        unbraid.refuses(f"clean model.json x.npy {options} -o z.npy", 2, "give --rate")
    store(unbraid, head, labels=[{"label": "eyes", "confidence": 2}] * 10)
    unbraid.refuses("info model.json", 1, "labels[0].confidence must be from 0 to 1")


def test_fif_and_folders_point_to_the_study(unbraid, head):
    head.raw().crop(0, 1).save(unbraid.folder / "x_raw.fif", verbose="error")
    (unbraid.folder / "bids").mkdir()
    for name in ("x_raw.fif", "bids"):
        unbraid.refuses(f"fit {name} -o model.json", 1, "python -m unbraid.study")
