"""unbraid.read and unbraid.write, against other readers and writers."""

import datetime
import gc

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import unbraid

START = datetime.datetime(2024, 3, 9, 14, 5, 6)
X = np.round(np.random.default_rng(0).laplace(size=(2000, 3)) * 20, 1)
CODES = np.repeat([0.0, 5, 0, 7], 500)


@pytest.fixture
def edf(tmp_path):
    signals = [
        edfio.EdfSignal(values, 100, label=name, physical_dimension="uV")
        for name, values in zip(["Fz", "Cz", "EOG"], X.T, strict=True)
    ]
    signals.append(edfio.EdfSignal(CODES, 100, label="Trigger", physical_range=(-32768, 32767)))
    edfio.Edf(
        signals,
        recording=edfio.Recording(startdate=START.date()),
        starttime=START.time(),
        annotations=[edfio.EdfAnnotation(5, 1, "BAD_move")],
    ).write(tmp_path / "x.edf")
    return tmp_path / "x.edf"


def test_a_file_is_read_with_its_description(edf):
    stored = np.column_stack([signal.data for signal in edfio.read_edf(edf).signals[:3]])
    recording = unbraid.read(edf)
    edf.write_bytes(b"")  # the recording has its own copy
    gc.collect()
    assert_allclose(recording, stored, atol=1e-12)
    assert (recording.channel_names, recording.units) == (["Fz", "Cz", "EOG"], ["uV"] * 3)
    assert (recording.format, recording.rate, recording.start) == ("EDF+", 100, START)
    assert [channel.type for channel in recording.channels] == ["EEG", "EEG", "EOG", "trigger"]
    assert recording.annotations == [(5, 1, "BAD_move", None)]
    assert_array_equal(recording.lengths, [500, 100, 1400])
    assert_array_equal(np.flatnonzero(recording.unusable), np.arange(500, 600))
    assert_array_equal(recording.channel("Trigger"), CODES)


def test_options_and_faults(edf):
    assert unbraid.read(edf, edf, channels=["Cz", 3]).shape == (4000, 2)
    assert unbraid.read(edf, exclude="E*", rate=50).rate == 50
    with pytest.raises(FileNotFoundError):
        unbraid.read(edf.with_name("gone.edf"))
    with pytest.raises(ValueError, match="`channels`: no channel matches 'Oz'"):
        unbraid.read(edf, channels="Oz")
    with pytest.raises(ValueError, match="join must be segments or channels"):
        unbraid.read(edf, join="sideways")
    edf.write_bytes(edf.read_bytes()[:-9])
    with pytest.warns(UserWarning, match="cut short"):
        assert unbraid.read(edf).shape == (1900, 3)


def test_a_separator_takes_a_recording_and_its_result_goes_back(edf):
    recording = unbraid.read(edf)
    separator = unbraid.Separator(model="independent", order=0, highpass=1).fit(recording)
    assert (separator.model_.rate, separator.model_.channel_names[0]) == (100, "Fz")
    assert separator.model_.n_samples <= 1900
    with pytest.raises(ValueError, match="channels"):
        separator.transform(unbraid.read(edf, channels="1-3"))
    cleaned = separator.clean(recording, remove=[0])
    unbraid.write(edf.with_name("y.bdf"), cleaned, like=recording)
    raw = mne.io.read_raw(edf.with_name("y.bdf"), verbose="error")
    assert_allclose(raw.get_data()[:3].T * 1e6, cleaned, atol=1e-4)
    assert_array_equal(raw.get_data()[3], CODES)
    assert list(raw.annotations.description) == ["BAD_move"]
    with pytest.raises(ValueError, match="never overwritten"):
        unbraid.write(edf, cleaned, like=recording)
    with pytest.raises(ValueError, match="1999 x 3"):
        unbraid.write(edf.with_name("z.edf"), cleaned[1:], like=recording)


@pytest.mark.parametrize("extension", ["edf", "bdf", "vhdr", "mat"])
def test_an_array_is_written_with_its_description(tmp_path, extension):
    path = tmp_path / f"y.{extension}"
    marks = [(1.5, 0.25, "Comment/pop", "b"), (0.5, 0, "Stimulus/S  1", None)]
    frame = pd.DataFrame(X[::-1], columns=["a", "b", "c"])
    unbraid.write(
        path, frame, rate=200, units="mV", lengths=[800, 1200], annotations=marks, start=START
    )
    back = unbraid.read(path)
    assert_allclose(back, X[::-1], atol=1e-9)
    assert (back.channel_names, back.units) == (["a", "b", "c"], ["mV"] * 3)
    assert (back.rate, back.start, list(back.lengths)) == (200, START, [800, 1200])
    assert back.annotations[:2] == marks[::-1]
    if extension != "mat":
        assert_allclose(
            mne.io.read_raw(path, verbose="error").get_data().T * 1e3, X[::-1], atol=1e-4
        )


def test_nothing_is_lost_unasked(tmp_path):
    values = X * np.pi / 1000
    with pytest.raises(ValueError, match="give round=True"):
        unbraid.write(tmp_path / "y.edf", values, rate=100)
    with pytest.raises(ValueError, match="annotation 0"):
        unbraid.write(tmp_path / "y.mat", values, annotations=[(np.nan, 0, "x")])
    assert list(tmp_path.iterdir()) == []
    unbraid.write(tmp_path / "y.edf", values, rate=100, round=True)
    assert_allclose(unbraid.read(tmp_path / "y.edf"), values, atol=2e-5)
    with pytest.warns(UserWarning, match="no place for the channel names"):
        unbraid.write(tmp_path / "y.wav", values[:, 0], rate=100, channel_names=["a"])
    assert_array_equal(unbraid.read(tmp_path / "y.wav").data[:, 0], values[:, 0])


@pytest.mark.parametrize(("threads", "kind"), [(1, "f4"), (3, "f4"), (3, "f8")])
def test_a_file_of_several_parts_is_read_whole(tmp_path, threads, kind):
    values = np.random.default_rng(0).random((330_001, 7), np.float32)
    values[::1000] *= 1e-40  # subnormal
    np.save(tmp_path / "x.npy", values.astype(kind))
    data = unbraid.read(tmp_path / "x.npy", threads=threads).data
    gc.collect()  # the array outlives its recording
    some = unbraid.read(tmp_path / "x.npy", exclude=[6], threads=threads).data
    assert np.array_equal(data, values) and np.array_equal(some, values[:, :6])
    assert data.flags.writeable
