"""EEGLAB sets as MNE, SciPy and Octave read them."""

import shutil
import subprocess

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat
from simulated_head import EYES, LABELS, NAMES, PLACES, simulate

mne.set_log_level("error")


@pytest.fixture(scope="module")
def head():
    return simulate(seconds=5)


@pytest.fixture
def recorded(unbraid, head):
    """x.edf has an EOG, and a trigger amid its channels; model.json has them in another order."""
    eog = head.artefacts[:, EYES] + head.brain[:, 7]
    raw = head.raw(STIM=np.zeros(len(eog)), EOG=eog).reorder_channels(["STIM", *NAMES, "EOG"])
    raw.rename_channels({"STIM": "Trigger"}).set_annotations(
        mne.Annotations([1, 2.5], [0, 0.5], ["go", "\u00e9"])
    )
    mne.export.export_raw(unbraid.folder / "x.edf", raw, physical_range="channelwise")
    mixing = np.c_[np.r_[head.mixing, [np.eye(10)[EYES] + np.eye(10)[7]]], np.eye(20)[-1]]
    labels = [{"label": label} for label in [*LABELS, "other"]]
    model = {"mixing": mixing[::-1], "channel_names": [*NAMES, "EOG"][::-1], "labels": labels}
    unbraid.save("model.json", model)
    return mne.io.read_raw(unbraid.folder / "x.edf", preload=True), mixing


def test_mne_reads_the_data_events_positions_and_ica(unbraid, recorded):
    raw, mixing = recorded
    unbraid("clean model.json x.edf -o y.set")
    read = mne.io.read_raw_eeglab(unbraid.folder / "y.set", preload=True)
    assert read.ch_names == raw.ch_names
    assert read.get_channel_types() == ["stim", *["eeg"] * 19, "eog"]
    assert_allclose(read.get_data()[1:], raw.get_data()[1:], atol=1e-10)
    assert list(read.annotations.description) == ["go", "\u00e9"]
    assert_allclose([read.annotations.onset, read.annotations.duration], [[1, 2.5], [0, 0.5]])
    places = np.array([channel["loc"][:3] for channel in read.info["chs"][1:20]])
    assert_allclose(np.linalg.norm(places, axis=1), 0.085)
    assert_allclose(np.arctan2(*places.T[:2]) * places.any(1), np.arctan2(*PLACES.T[:2]), atol=0.06)

    ica = mne.preprocessing.read_ica_eeglab(unbraid.folder / "y.set")
    assert ica.ch_names == [*NAMES, "EOG"]
    assert_allclose(ica.get_components(), mixing, atol=1e-9)
    unbraid("clean model.json x.edf --remove 2,3 -o z.set")
    ours = mne.io.read_raw_eeglab(unbraid.folder / "z.set").get_data(NAMES)
    theirs = ica.apply(read, exclude=[2, 3]).get_data(NAMES)
    assert np.ptp(ours - theirs, axis=1).max() < 1e-8


@pytest.mark.parametrize("removed", [[0], [0, 1, 7]])
def test_a_spared_eog_does_not_leak_into_the_other_components(unbraid, recorded, removed):
    raw, mixing = recorded
    unbraid(f"clean model.json x.edf --remove {','.join(map(str, removed))} -o y.set")
    eeg = loadmat(unbraid.folder / "y.set", simplify_cells=True)
    assert_array_equal(np.flatnonzero(eeg["reject"]["gcompreject"]), removed)
    assert [item["label"] for item in eeg["etc"]["unbraid"]][:10] == LABELS
    unmixing = eeg["icaweights"] @ eeg["icasphere"]
    assert_allclose(unmixing @ eeg["icawinv"], np.eye(11), atol=1e-9)
    found = unmixing @ eeg["data"][eeg["icachansind"].astype(int) - 1]
    sources = np.linalg.pinv(mixing) @ raw.get_data()[1:] * 1e6
    assert np.ptp(np.delete(found - sources, [*removed, 10], axis=0), axis=1).max() < 0.01


@pytest.fixture
def epoched(unbraid):
    """Three epochs from -0.2 s, of which the second has two events."""
    values = np.random.default_rng(0).normal(size=(2, 50, 3)).astype(np.float32)
    rows = [("a", 21, 1), ("b", 71, 2), ("key", 90, 2), ("a", 121, 3)]
    events = np.array(rows, [("type", "O"), ("latency", "O"), ("epoch", "O")])
    fields = [(name, "O") for name in ("labels", "X", "Y", "Z")]
    places = np.array([("left", 0, 9, 0), ("front", 6, 0, 6)], fields)
    eeg = {"nbchan": 2, "pnts": 50, "trials": 3, "srate": 100, "xmin": -0.2, "data": values}
    savemat(unbraid.folder / "x.set", {"EEG": eeg | {"event": events, "chanlocs": places}})
    unbraid.save("model.json", {"mixing": [[1, 0.5], [0, 1]]})
    unbraid("clean model.json x.set -o y.set")
    return values


def test_epochs_stay_epochs(unbraid, epoched):
    epochs = mne.read_epochs_eeglab(unbraid.folder / "y.set")
    assert epochs.tmin == -0.2
    assert_allclose(epochs.get_data() * 1e6, epoched.transpose(2, 0, 1), rtol=1e-6)
    assert epochs.events[:, 0].tolist() == [20, 70, 120]
    assert set(epochs.event_id) == {"a", "b/key"}
    eeg = loadmat(unbraid.folder / "y.set", simplify_cells=True)
    assert_allclose(eeg["epoch"][1]["eventlatency"].astype(float), [0, 190], atol=1e-9)
    polar = [[place["theta"], place["radius"]] for place in eeg["chanlocs"]]
    assert_allclose(polar, [[-90, 0.5], [0, 0.25]], atol=1e-9)


def test_joined_files_get_a_boundary_and_volts_become_microvolts(unbraid):
    values = np.random.default_rng(1).normal(size=(30, 2))
    for name, part in (("a.csv", values[:10]), ("b.csv", values[10:])):
        unbraid.save_table(name, "left (mV),right (V)", part)
    unbraid("convert a.csv b.csv --rate 10 -o y.set")
    eeg = loadmat(unbraid.folder / "y.set", simplify_cells=True)
    assert_allclose(eeg["data"].T, values * [1e3, 1e6])
    assert (eeg["event"]["type"], eeg["event"]["latency"]) == ("boundary", 10.5)
    assert eeg["icaweights"].size == 0


def test_octave_computes_the_components(unbraid, epoched):
    if (octave := shutil.which("octave-cli")) is None:
        pytest.skip("Octave is not installed")
    script = """EEG = load("-mat", "y.set");
        printf("%s %s ", EEG.chanlocs(2).labels, EEG.epoch(2).eventtype{2});
        printf("%.9g ", EEG.icaweights * EEG.icasphere * EEG.data(EEG.icachansind, 7, 3))"""
    command = [octave, "--norc", "--eval", script]
    words = subprocess.check_output(command, cwd=unbraid.folder, text=True).split()
    assert words[:2] == ["front", "key"]
    expected = np.linalg.solve([[1, 0.5], [0, 1]], epoched[:, 6, 2])
    assert_allclose(np.array(words[2:], float), expected, rtol=1e-5)
