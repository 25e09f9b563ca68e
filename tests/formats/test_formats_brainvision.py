import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from recordings import (
    annotations,
    clean,
    left_out,
    mne_annotations,
    names,
    noise,
    read,
    save_brainvision,
    with_mne,
)

COUNTS = np.round(noise() * 1000 + 9000)
VALUES = COUNTS * [0.1, 0.5, 1]
MARKERS = [
    "New Segment,,1,1,0,20240309140506500000",
    "Stimulus,S  1,26,1,0",
    "Bad Interval,move\\1ment,101,50,2",
    "New Segment,,251,1,0,20240309140516500000",
]
TEXT = "".join(f"{a:.1f} {b:.1f} {c:.1f}\n" for a, b, c in COUNTS).replace(".", ",")


@pytest.mark.parametrize(
    ("stored", "settings"),
    [
        (COUNTS.astype("<i2"), {"encoding": "cp1252"}),
        (COUNTS.astype(">u2"), {"kind": "UINT_16", "more": "UseBigEndianOrder=YES"}),
        (COUNTS.astype("<i4").T, {"kind": "INT_32", "DataOrientation": "VECTORIZED"}),
        (
            b"head" + COUNTS.astype("<f4").tobytes(),
            {"kind": "IEEE_FLOAT_32", "more": "DataOffset=4"},
        ),
        (
            f"a b c\n{TEXT}".encode(),
            {"DataFormat": "ASCII", "more": "[ASCII Infos]\nDecimalSymbol=,\nSkipLines=1"},
        ),
        (COUNTS.astype("<i2"), {"DataFile": "C:\\old\\renamed.eeg", "MarkerFile": "X.VMRK"}),
    ],
    ids=["ansi", "big-endian", "vectorized", "offset", "ascii", "renamed"],
)
def test_every_layout_is_read(unbraid, stored, settings):
    save_brainvision(unbraid.folder / "x.vhdr", stored, markers=MARKERS, **settings)
    values, described = read(unbraid, "x.vhdr")
    assert_array_equal(values, VALUES)
    assert names(described) == ["Fp1", "C,z", "GSR"]
    assert [channel["unit"] for channel in described["all_channels"]] == ["µV", "µV", "µS"]
    assert (described["rate"], described["start"]) == (250, "2024-03-09T14:05:06.500000")
    assert annotations(described) == [
        (0.1, 0.004, "Stimulus/S  1"),
        (0.4, 0.2, "Bad Interval/move,ment"),
    ]
    assert (described["segments"], described["bad_samples"]) == (4, 50)


def test_removing_nothing_gives_the_same_recording(unbraid):
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"), markers=MARKERS)
    clean(unbraid, "x.eeg", "y.vhdr")
    before, after = (with_mne(unbraid.folder / name) for name in ("x.vhdr", "y.vhdr"))
    assert_array_equal(after.get_data(), before.get_data())
    assert (after.ch_names, after.info["meas_date"]) == (before.ch_names, before.info["meas_date"])
    assert mne_annotations(after) == mne_annotations(before)
    for old, new in zip(before.info["chs"][:2], after.info["chs"][:2], strict=True):
        assert np.linalg.norm(old["loc"][:3]) > 0
        assert_allclose(new["loc"][:3], old["loc"][:3], atol=1e-8)
    written = (unbraid.folder / "y.vmrk").read_text().splitlines()
    assert [line.partition("=")[2] for line in written if line.startswith("Mk")] == MARKERS
    assert (unbraid.folder / "y.vhdr").read_text().endswith("kept\n")


def test_conversion_to_edf_is_exact(unbraid):
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"), markers=MARKERS)
    unbraid("convert x.vhdr -o y.edf")
    raw = with_mne(unbraid.folder / "y.edf")
    assert_allclose(raw.get_data()[:2].T * 1e6, VALUES[:, :2], rtol=1e-12)
    assert mne_annotations(raw)[0] == (0.1, 0.004, "Stimulus/S  1")
    assert read(unbraid, "y.edf")[1]["segments"] == 4


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"NumberOfChannels": 5}, "lacks Ch4"),
        ({"NumberOfChannels": 2}, "has Ch3"),
        ({"NumberOfChannels": 7, "DataOrientation": "VECTORIZED"}, "NumberOfChannels, 7"),
        ({"DataPoints": 900, "DataOrientation": "VECTORIZED"}, "truncated"),
        ({"SamplingInterval": 0}, "SamplingInterval"),
        ({"DataFile": "gone.dat"}, "DataFile names gone.dat"),
        ({"more": "SegmentHeaderSize=8"}, "SegmentHeaderSize"),
        ({"DataType": "FREQUENCYDOMAIN"}, "DataType"),
        ({"kind": "INT_8"}, "BinaryFormat"),
        ({"markers": ["Stimulus,S  1,soon,1,0"]}, "Mk1"),
    ],
)
def test_a_faulty_field_is_named(unbraid, settings, cause):
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"), **settings)
    unbraid.refuses("info x.vhdr", 1, cause)


@pytest.mark.parametrize(
    ("stored", "settings", "whole"),
    [
        (COUNTS, {}, 498),
        (COUNTS, {"DataPoints": 500}, 498),
        (COUNTS.T, {"DataPoints": 500, "DataOrientation": "VECTORIZED"}, 496),
    ],
)
def test_the_whole_samples_of_a_cut_file_are_read(unbraid, stored, settings, whole):
    save_brainvision(unbraid.folder / "x.vhdr", stored.astype("<i2").tobytes()[:-7], **settings)
    assert "cut short" in unbraid.json("convert x.vhdr -o y.npy")["warnings"][0]
    assert_array_equal(unbraid.load("y.npy"), VALUES[:whole])


def test_a_lost_marker_file_is_a_warning(unbraid):
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"))
    (unbraid.folder / "x.vmrk").unlink()
    assert "x.vmrk, which is missing" in unbraid.json("convert x.vhdr -o y.npy")["warnings"][0]
    assert_array_equal(unbraid.load("y.npy"), VALUES)


@pytest.mark.parametrize("name", ["raw/a.eeg", "raw\\a.eeg"])
def test_the_data_may_lie_in_a_folder(unbraid, name):
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"), DataFile=name)
    (unbraid.folder / "raw").mkdir()
    (unbraid.folder / "x.eeg").rename(unbraid.folder / "raw/a.eeg")
    assert_array_equal(read(unbraid, "x.vhdr")[0], VALUES)


def test_a_copied_header_reads_its_own_data_and_an_edited_one_what_it_names(unbraid):
    save_brainvision(unbraid.folder / "a.vhdr", -COUNTS.astype("<i2"))
    save_brainvision(unbraid.folder / "b.vhdr", COUNTS.astype("<i2"), DataFile="a.eeg")
    assert_array_equal(read(unbraid, "b.vhdr")[0], VALUES)
    (unbraid.folder / "a.vhdr").unlink()
    assert_array_equal(read(unbraid, "b.vhdr")[0], -VALUES)
    assert_array_equal(read(unbraid, "b.eeg")[0], VALUES)


def test_v_amp_files_are_read_as_mne_reads_them(unbraid):
    path = unbraid.folder / "x.ahdr"
    save_brainvision(path, np.c_[COUNTS, np.arange(500)].astype("<i2"), markers=MARKERS)
    header = path.read_text("utf-8").partition("[Coordinates]")[0]
    path.write_text(header.replace("Data Exchange", "V-Amp Data"), "utf-8")
    assert_array_equal(read(unbraid, "x.eeg")[0], VALUES)
    assert_allclose(with_mne(path).get_data()[:2].T * 1e6, VALUES[:, :2])


@pytest.mark.parametrize("markers", [[], ["New Segment,,101,1,0"]])
def test_segmentation_keys_give_the_epochs(unbraid, markers):
    keys = {"SegmentationType": "MARKERBASED", "SegmentDataPoints": 100}
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"), markers=markers, **keys)
    assert read(unbraid, "x.vhdr")[1]["segments"] == 5
    clean(unbraid, "x.vhdr", "y.vhdr")
    assert (unbraid.folder / "y.vmrk").read_text().count("New Segment") == 5


def test_a_channel_that_is_bad_for_long_costs_the_others_nothing(unbraid):
    markers = ["Bad Interval,,1,400,2", "Bad Interval,,451,10,1"]
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"), markers=markers)
    described = read(unbraid, "x.vhdr")[1]
    assert left_out(described) == {"C,z": "marked bad for 80% of the time"}
    assert described["bad_samples"] == 10
    assert read(unbraid, "x.vhdr --channels 1,2")[1]["bad_samples"] == 400
    clean(unbraid, "x.vhdr", "y.vhdr")
    assert left_out(read(unbraid, "y.vhdr")[1]) == left_out(described)
