import datetime

import edfio
import numpy as np
import pyedflib
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from recordings import (
    START,
    annotations,
    clean,
    left_out,
    mne_annotations,
    names,
    noise,
    read,
    save_brainvision,
    save_by_hand,
    save_edf,
    with_mne,
)
from scipy.io import savemat

MARKS = [(0.5, None, "Stimulus/S  1"), (1.25, 0.5, "BAD_blink"), (3.0, 0.25, "Öffnen, 仰卧")]
DIGITAL = (noise(400, 2) * 3000).astype(int).T.reshape(2, 4, 100)
PAIR = {"a": (DIGITAL[0], (-3276.8, 3276.7)), "b": (DIGITAL[1], (3276.7, -3276.8))}


def test_values_and_description_are_read(unbraid):
    stored = save_edf(unbraid.folder / "x.edf", marks=MARKS)
    values, described = read(unbraid, "x.edf")
    assert_allclose(values, stored, atol=1e-12)
    assert names(described) == ["EEG Fz", "EEG Cz", "EOG"]
    assert (described["rate"], described["start"][:19]) == (100, START.isoformat())
    assert annotations(described) == [(onset, span or 0, text) for onset, span, text in MARKS]
    assert (described["segments"], described["bad_samples"]) == (3, 50)


@pytest.mark.parametrize("extension", ["edf", "bdf", "vhdr"])
def test_mne_reads_a_cleaned_file_with_its_annotations(unbraid, extension):
    codes = np.repeat([0.0, 5, 0, 255], 100)
    trigger = edfio.EdfSignal(codes, 100, label="Trigger", physical_range=(-32768, 32767))
    stored = save_edf(unbraid.folder / "x.edf", [trigger], MARKS)
    pattern = [1, -20, 0]  # Cz leaves its range far behind
    clean(unbraid, "x.edf", f"y.{extension}", pattern)
    raw = with_mne(unbraid.folder / f"y.{extension}")
    expected = stored - stored[:, :1] * pattern
    step = np.ptp(expected[:, 1]) / (2**16 if extension == "edf" else 2**23)
    assert_allclose(raw.get_data()[:3].T * 1e6, expected, rtol=0, atol=0.51 * step)
    assert_array_equal(raw.get_data()[3], codes)
    assert raw.ch_names == ["EEG Fz", "EEG Cz", "EOG", "Trigger"]
    assert (raw.info["sfreq"], raw.info["meas_date"].replace(tzinfo=None)) == (100, START)
    types = ["", "Bad Interval/", "Comment/"] if extension == "vhdr" else [""] * 3
    assert mne_annotations(raw) == [
        (onset, span or 0, kind + text)
        for (onset, span, text), kind in zip(MARKS, types, strict=True)
    ]


def test_removing_nothing_keeps_other_rates_and_the_header(unbraid):
    slow = edfio.EdfSignal(np.array([36.5, 36.6, 36.9, 37]), 1, label="Temp")
    save_edf(unbraid.folder / "x.edf", [slow], MARKS)
    assert left_out(read(unbraid, "x.edf")[1]) == {"Temp": "at 1 Hz, not 100 Hz"}
    assert_allclose(read(unbraid, "x.edf --channels Temp")[0][:, 0], slow.data)
    unbraid.refuses("info x.edf --channels Temp,EOG", 2, "one rate")
    clean(unbraid, "x.edf", "y.edf")
    before, after = (edfio.read_edf(unbraid.folder / name) for name in ("x.edf", "y.edf"))
    assert (after.patient.code, after.annotations) == ("P7", before.annotations)
    for old, new in zip(before.signals, after.signals, strict=True):
        assert_array_equal(new.digital, old.digital)
        assert (new.physical_range, new.transducer_type) == (
            old.physical_range,
            old.transducer_type,
        )
    unbraid("clean model.json x.edf --rate 250 -o fast.edf")
    assert_array_equal(edfio.read_edf(unbraid.folder / "fast.edf").signals[3].digital, slow.digital)
    unbraid.refuses("clean model.json x.edf -o y.vhdr", 1, "Write .edf")


def test_pauses_are_segments_and_survive(unbraid):
    lists = [
        b"+0.25\x14\x14\0+1.75\x151\x14across\x14\0",
        b"+1.25\x14\x14\0+5.25\x14within\x14\0",
        b"+10.25\x14\x14\0+10.75\x14one\x14two\x14\0",
        b"+11.25\x14\x14+11.5\x14unseparated\x14\0",
    ]
    save_by_hand(unbraid.folder / "x.edf", PAIR, reserved="EDF+D", lists=lists)
    described = read(unbraid, "x.edf")[1]
    assert (described["segments"], described["start"][-9:]) == (2, "06.250000")
    assert annotations(described) == [
        (1.5, 0.5, "across"),
        (2, 0, "within"),
        (2.5, 0, "one"),
        (2.5, 0, "two"),
        (3.25, 0, "unseparated"),
    ]
    clean(unbraid, "x.edf", "y.edf")
    written = (unbraid.folder / "y.edf").read_bytes()
    for part in (
        b"EDF+D",
        b"+10.25\x14\x14",
        b"+1.75\x151\x14across",
        b"+5.25\x14within",
        b"+10.75\x14two",
    ):
        assert part in written
    clean(unbraid, "x.edf", "y.vhdr")
    assert "New Segment,,201,1,0,20240309140516250000" in (unbraid.folder / "y.vmrk").read_text()


def test_bdf_keeps_all_24_bits_and_its_status_word(unbraid):
    digital = np.random.default_rng(0).integers(-(2**23), 2**23, (2, 3, 64))
    limits = (-262144, 262143)
    save_by_hand(
        unbraid.folder / "x.bdf",
        {"Cz": (digital[0], limits), "Status": (digital[1], limits)},
        width=3,
        reserved="24BIT",
    )
    values, described = read(unbraid, "x.bdf")
    assert_allclose(values[:, 0], with_mne(unbraid.folder / "x.bdf").get_data()[0] * 1e6, atol=1e-6)
    assert left_out(described) == {"Status": "a trigger"}
    clean(unbraid, "x.bdf", "y.bdf")
    assert (unbraid.folder / "y.bdf").read_bytes() == (unbraid.folder / "x.bdf").read_bytes()
    unbraid.refuses("clean model.json x.bdf -o y.edf", 1, "Status, which is a trigger. Write .bdf")


def test_values_never_exclude_a_channel(unbraid):
    ramp = np.arange(400).reshape(4, 100)
    save_by_hand(
        unbraid.folder / "x", PAIR | {"ramp": (ramp, (-32768, 32767))}, records=-1, units="µV"
    )
    values, described = read(unbraid, "x")
    assert_allclose(
        values.T, [DIGITAL[0].ravel() / 10, -0.1 - DIGITAL[1].ravel() / 10, ramp.ravel()], atol=1e-9
    )
    assert described["all_channels"][0]["unit"] == "µV"


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"samples": 900}, "no whole record"),
        ({"records": "many"}, "number of records"),
        ({"size": 512}, "number of bytes in the header"),
        ({"count": "x"}, "number of signals"),
        ({"duration": 0}, "duration of a record"),
        ({"samples": -4}, "samples in a record"),
        ({"most": -32768}, "digital range"),
        ({"lows": "low"}, "physical range"),
        ({"version": "1"}, "version"),
        ({"version": "GDF 2.20"}, "version"),
    ],
)
def test_a_faulty_field_is_named(unbraid, changed, cause):
    save_by_hand(unbraid.folder / "x.edf", PAIR, **changed)
    unbraid.refuses("info x.edf", 1, cause)


@pytest.mark.parametrize(
    ("samples", "rate", "padded"),
    [
        (1009, 250, 1009),
        (1000, 128, 1000),
        (1281, 128, 1281),
        (1009, 256, 1024),
        (900, 250.5, 1002),
    ],
)
def test_records_fit_the_length_where_they_can(unbraid, samples, rate, padded):
    values = np.round(noise(samples) * 100, 1)
    unbraid.save("x.npy", values)
    unbraid(f"convert x.npy --rate {rate} -o y.edf")
    edf = edfio.read_edf(unbraid.folder / "y.edf")
    assert (len(edf.signals[0].data), edf.signals[0].sampling_frequency) == (
        padded,
        pytest.approx(rate, rel=1e-12),
    )
    assert_allclose(edf.signals[1].data[:samples], values[:, 1], atol=1e-9)
    assert read(unbraid, "y.edf")[1]["bad_samples"] == padded - samples


@pytest.mark.parametrize("scale", [1e-13, 1e-5, 1, 1e11])
def test_rounding_is_asked_for_and_clips_nothing(unbraid, scale):
    values = (noise() + np.array([0, 100, -100])) * scale
    unbraid.save("x.npy", values)
    unbraid.refuses("convert x.npy --rate 100 -o y.edf", 1, "--round")
    unbraid("convert x.npy --rate 100 --round -o y.edf")
    stored = np.column_stack(
        [signal.data for signal in edfio.read_edf(unbraid.folder / "y.edf").signals]
    )
    assert_allclose(stored, values, rtol=0, atol=1e-4 * scale)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "no missing values"), (1e7, "steps of")])
def test_what_edf_cannot_hold_is_refused(unbraid, value, cause):
    values = noise(5000)
    values[9, 1] = value
    unbraid.save("x.npy", values)
    clean(unbraid, "x.npy --rate 100", "y.vhdr")
    unbraid.refuses("clean model.json x.npy --rate 100 -o y.edf", 1, cause)
    unbraid.refuses("clean model.json x.npy -o y.edf", 1, "--rate")


def test_many_annotations_and_file_boundaries_survive(unbraid):
    marks = [(i / 100, None, "m" * (1 + i % 50)) for i in range(300)]
    stored = save_edf(unbraid.folder / "x.edf", marks=marks)
    unbraid("convert x.edf x.edf -o y.edf")
    values, described = read(unbraid, "y.edf")
    assert_allclose(values, np.vstack([stored, stored]), atol=1e-12)
    assert described["segments"] == 2
    found = mne_annotations(with_mne(unbraid.folder / "y.edf"))
    assert [mark for mark in found if mark[2] != "EDGE boundary"] == [
        (round(onset + delay, 5), 0, text) for delay in (0, 4) for onset, _, text in marks
    ]


@pytest.mark.parametrize(
    ("declared", "cause"), [(4, "The last 1 s are missing"), (-1, "within a record")]
)
def test_the_whole_records_of_a_cut_file_are_read(unbraid, declared, cause):
    path = unbraid.folder / "x.edf"
    save_by_hand(path, PAIR, records=declared)
    path.write_bytes(path.read_bytes()[:-77])
    assert cause in unbraid.json("convert x.edf -o y.npy")["warnings"][0]
    assert_allclose(unbraid.load("y.npy")[:, 0], DIGITAL[0, :3].ravel() / 10, atol=1e-9)


@pytest.mark.parametrize("version", ["09.03.24", "20240309"])
def test_a_date_in_the_version_field_is_passed_over(unbraid, version):
    save_by_hand(unbraid.folder / "x.edf", PAIR, version=version)
    assert_allclose(read(unbraid, "x.edf")[0][:, 0], DIGITAL[0].ravel() / 10, atol=1e-9)


CODES = np.repeat([0, 2, 0, 4, 0, 0, 3, 0], 50)
EVENTS = [(0.5, "Stimulus/S  2"), (1.5, "Stimulus/S  4"), (3, "Stimulus/S  3")]


@pytest.mark.parametrize("limits", [(0, 4), (0, 65535), (-32768, 32767)])
def test_a_status_channel_is_written_as_its_codes(unbraid, limits):
    status = edfio.EdfSignal(CODES * 1.0, 100, label="Status", physical_range=limits)
    save_edf(unbraid.folder / "x.edf", [status])
    clean(unbraid, "x.edf", "y.bdf")
    assert_array_equal(edfio.read_bdf(unbraid.folder / "y.bdf").signals[3].digital, CODES)
    assert_array_equal(with_mne(unbraid.folder / "y.bdf").get_data()[3], CODES)
    assert_array_equal(read(unbraid, "y.bdf --channels Status")[0][:, 0], CODES)


def test_a_status_word_gives_markers_and_segments(unbraid):
    resumed = np.isin(np.arange(400), [0, 1, 200, 201]) << 16
    words = (CODES | resumed | 0x900000).reshape(4, 100)
    signals = {"Cz": (DIGITAL[0], (-262144, 262143)), "Status": (words, (-1, 1))}
    save_by_hand(unbraid.folder / "x.bdf", signals, width=3, reserved="24BIT")
    assert read(unbraid, "x.bdf")[1]["segments"] == 2
    unbraid("convert x.bdf -o converted.vhdr")
    unbraid("convert x.bdf -o converted.bdf")
    clean(unbraid, "x.bdf", "cleaned.vhdr")
    for name in ("converted.vhdr", "converted.bdf", "cleaned.vhdr"):
        marks = mne_annotations(with_mne(unbraid.folder / name))
        assert [(onset, text) for onset, _, text in marks if "Stim" in text] == EVENTS
        assert read(unbraid, name)[1]["segments"] == 2


def save_described(path, values, rate, **more):
    cells = {key: np.array(value, object) for key, value in more.items() if isinstance(value, list)}
    savemat(path, {"data": values, "rate": rate} | more | cells)


@settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    marks=st.lists(
        st.tuples(
            st.integers(0, 999), st.integers(0, 3), st.text("abÖ 卧", min_size=1).map("<{}>".format)
        ),
        max_size=30,
        unique_by=lambda mark: mark[0],
    ),
    extension=st.sampled_from(["edf", "bdf"]),
)
def test_three_readers_find_each_annotation_in_its_own_record(unbraid, marks, extension):
    marks = sorted((onset / 100, duration / 100, text) for onset, duration, text in marks)
    fields = [(name, object) for name in ("onset", "duration", "text")]
    values = np.round(noise(1100) * 100)
    save_described(unbraid.folder / "x.mat", values, 100, annotations=np.array(marks, fields))
    path = unbraid.folder / f"y.{extension}"
    unbraid(f"convert x.mat -o {path.name}")
    edf = getattr(edfio, f"read_{extension}")(path)
    assert [(a.onset, a.duration or 0, a.text) for a in edf.annotations] == marks
    assert mne_annotations(with_mne(path)) == marks
    with pyedflib.EdfReader(str(path)) as file:
        onsets, _, texts = file.readAnnotations()
        assert_array_equal(file.readSignal(1), values[:, 1])
    assert list(zip(onsets.round(5), texts, strict=True)) == [(a, c) for a, _, c in marks]
    body = path.read_bytes()[edf.bytes_in_header_record :]
    for onset, duration, _ in marks:
        end = "\x15" if duration else "\x14"
        place = body.rindex(f"\0+{onset:g}{end}".encode())
        assert place * 11 // len(body) == int(onset)


def test_a_crowd_of_annotations_spills_into_the_next_records(unbraid):
    marks = [(0.0, None, f"note {i:04d} " + "x" * 90) for i in range(400)]
    save_edf(unbraid.folder / "x.edf", marks=marks)
    unbraid("convert x.edf -o y.edf")
    assert len(edfio.read_edf(unbraid.folder / "y.edf").annotations) == 400
    assert (unbraid.folder / "y.edf").stat().st_size < 4 * 18_000 + 1280


def test_headers_are_ascii_and_units_are_those_that_readers_scale(unbraid):
    values = np.round(noise(400, 5) * 100, 1)
    labels, units = ["Fp1", "GSR", "Körper", "Лоб", "Oz"], ["nV", "µS", "°C", "mV", "µV"]
    save_described(unbraid.folder / "x.mat", values, 100, labels=labels, units=units)
    unbraid("convert x.mat -o y.edf")
    save_by_hand(unbraid.folder / "latin.edf", PAIR, units="°C", transducers="Thermofühler")
    clean(unbraid, "latin.edf", "z.edf")
    with pyedflib.EdfReader(str(unbraid.folder / "y.edf")) as file:
        assert file.getSignalLabels() == ["Fp1", "GSR", "Korper", "ch3", "Oz"]
        assert [file.getPhysicalDimension(c) for c in range(5)] == ["uV", "S", "degC", "mV", "uV"]
        assert_allclose(file.readSignal(1), values[:, 1] * 1e-6, atol=1e-12)
    with pyedflib.EdfReader(str(unbraid.folder / "z.edf")) as file:
        assert (file.getPhysicalDimension(0), file.getTransducer(0)) == ("degC", "Thermofuhler")
    found = with_mne(unbraid.folder / "y.edf").get_data().T
    assert_allclose(found / [1e-9, 1e-6, 1, 1e-3, 1e-6], values, atol=1e-6)


@pytest.mark.parametrize(("rate", "channels"), [(2048, 64), (44100, 2)])
def test_records_keep_to_the_recommended_size(unbraid, rate, channels):
    unbraid.save("x.npy", (noise(rate, channels) * 100).astype("i2"))
    unbraid(f"convert x.npy --rate {rate} -o y.bdf")
    with pyedflib.EdfReader(str(unbraid.folder / "y.bdf")) as file:
        assert (file.getSampleFrequency(0), file.getNSamples()[0]) == (pytest.approx(rate), rate)
        records = file.datarecords_in_file
    assert (unbraid.folder / "y.bdf").stat().st_size - 256 * (channels + 2) <= 61440 * records


@pytest.mark.parametrize(("year", "field"), [(1979, b"79"), (2084, b"84"), (2091, b"yy")])
def test_every_year_is_kept(unbraid, year, field):
    start = START.replace(year=year)
    save_described(unbraid.folder / "x.mat", DIGITAL[0].T, 100, start_time=start.isoformat())
    unbraid("convert x.mat -o y.edf")
    assert (unbraid.folder / "y.edf").read_bytes()[168:176] == b"09.03." + field
    assert read(unbraid, "y.edf")[1]["start"] == start.isoformat()
    assert with_mne(unbraid.folder / "y.edf").info["meas_date"] == start.replace(
        tzinfo=datetime.timezone.utc
    )


@pytest.mark.parametrize("extension", ["edf", "bdf", "vhdr"])
def test_a_clock_channel_is_carried(unbraid, extension):
    ticks = np.arange(400).reshape(4, 100) * 10
    save_by_hand(unbraid.folder / "x.edf", PAIR | {"Time": (ticks, (-32768, 32767))})
    clean(unbraid, "x.edf", f"y.{extension}")
    assert_array_equal(read(unbraid, f"y.{extension} --channels Time")[0][:, 0], ticks.ravel())


def test_an_annotation_keeps_its_channel(unbraid):
    marker = "Bad Interval,pop,101,30,3"
    save_brainvision(unbraid.folder / "x.vhdr", DIGITAL.astype("<i2")[:, :3], markers=[marker])
    unbraid("convert x.vhdr --channels Fp1,GSR -o y.edf")
    assert with_mne(unbraid.folder / "y.edf").annotations.ch_names[0] == ("GSR",)
    assert read(unbraid, "y.edf")[1]["bad_samples"] == 30
    assert read(unbraid, "y.edf --channels Fp1")[1]["bad_samples"] == 0
    unbraid("convert y.edf -o z.vhdr")
    assert "=Bad Interval,pop,101,30,2\n" in (unbraid.folder / "z.vmrk").read_text()
