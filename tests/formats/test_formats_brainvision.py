import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from recordings import (
    annotations,
    clean,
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
        ({"NumberOfChannels": 7}, "no multiple of NumberOfChannels"),
        ({"DataPoints": 501}, "truncated: DataPoints"),
        ({"SamplingInterval": 0}, "SamplingInterval"),
        ({"DataFile": "gone.dat"}, "DataFile names gone.dat"),
        ({"MarkerFile": "gone.mrk"}, "MarkerFile"),
        ({"DataType": "FREQUENCYDOMAIN"}, "DataType"),
        ({"kind": "INT_8"}, "BinaryFormat"),
        ({"markers": ["Stimulus,S  1,soon,1,0"]}, "Mk1"),
    ],
)
def test_a_faulty_field_is_named(unbraid, settings, cause):
    save_brainvision(unbraid.folder / "x.vhdr", COUNTS.astype("<i2"), **settings)
    unbraid.refuses("info x.vhdr", 1, cause)
