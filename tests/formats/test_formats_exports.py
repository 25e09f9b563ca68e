"""Tables as recorders, oscilloscopes, wearables and spreadsheets lay them out."""

import datetime
import json
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from recordings import START, annotations, clean, names, noise, read

COUNT = 200
X = np.round(noise(COUNT, 2) * 3, 3)


class Export(NamedTuple):
    text: str
    names: str
    rate: float | None
    segments: int = 1
    units: str | None = None


def rows(form, first=0, last=COUNT, step=0.001):
    """A row may hold its number i, its time t, a date d that many seconds on, and the values."""
    return "".join(
        form.format(
            i=i - first,
            t=(i - first) * step,
            d=START + datetime.timedelta(seconds=i * step),
            a=f"{X[i, 0]:.3f}",
            b=f"{X[i, 1]:.3f}",
        )
        + "\n"
        for i in range(first, last)
    )


def every(step, text, extra):
    lines = text.splitlines()
    return "".join(f"{line}{extra * (i % step == 3)}\n" for i, line in enumerate(lines))


def backwards(text):
    return "".join(reversed(text.splitlines(keepends=True)))


def labchart(block, form="{t:g}\t{a}\t{b}"):
    return (
        f"Interval=\t1 ms\nExcelDateTime=\t4.53{block}e+04\t05/03/2024 10:2{block}:30.5\n"
        "TimeFormat=\tStartOfBlock\nDateFormat=\t\nChannelTitle=\tECG\tAir flow\n"
        "Range=\t10.000 V\t2.000 V\nUnitName=\tmV\tL/s\nTopValue=\t10.0\t2.5\n"
    ) + rows(form, 100 * block, 100 * block + 100)


def labview(columns, form):
    return (
        "LabVIEW Measurement\t\nWriter_Version\t2\nDate\t2024/03/05\n***End_of_Header***\t\n\t\n"
        f"Channels\t2\t\t\nSamples\t{COUNT}\t{COUNT}\t\nTime\t10:20:30.5\t10:20:30.5\t\n"
        "Y_Unit_Label\tVolts\tVolts\t\nX_Dimension\tTime\tTime\t\nX0\t0.0E+0\t0.0E+0\t\n"
        f"Delta_X\t0.001000\t0.001000\t\n***End_of_Header***\t\t\t\n{columns}\tComment\n"
    ) + rows(form)


def beside(lines, text):
    """Settings in the first columns of the data's own rows."""
    padded = [*lines, *[","] * COUNT]
    return "".join(f"{a},,{b},\n" for a, b in zip(padded, text.splitlines(), strict=False))


BIOPAC = "demo.acq\n0.5 msec/sample\n2 channels\nECG\nmV\nResp\nVolts\n"
SCOPE = ["Record Length,2.000000e+02", "Sample Interval,1.000000e-03", ",", "Source,CH1"]
SIGNALS = {"rate": 1000, "column": ["nSeq", "A1", "A2"], "label": ["x"], "resolution": [4, 10, 10]}
EXPORTS = {
    "labchart": Export(labchart(0) + labchart(1), "ECG,Air flow", 1000, 2, "mV,L/s"),
    "labchart, no time": Export(
        labchart(0, "{a}\t{b}") + labchart(1, "{a}\t{b}"), "ECG,Air flow", 1000, 2, "mV,L/s"
    ),
    "labchart, commas": Export(
        (labchart(0) + labchart(1)).replace(".", ","), "ECG,Air flow", 1000, 2
    ),
    "biopac": Export(
        f"{BIOPAC}min\tCH1\tCH2\t\n\t{COUNT}\t{COUNT}\t\n"
        + rows("{t:g}\t{a}\t{b}\t", step=0.0005 / 60),
        "ECG,Resp",
        2000,
        units="mV,Volts",
    ),
    "biopac, no time": Export(
        f"{BIOPAC}CH1,CH2,\n{COUNT},{COUNT},\n" + rows("{a},{b},"), "ECG,Resp", 2000
    ),
    "labview": Export(labview("X_Value\tl\tr", "\t{a}\t{b}"), "l,r", 1000, units="Volts,Volts"),
    "labview, times": Export(labview("X_Value\tl\tr", "{t:f}\t{a}\t{b}"), "l,r", 1000),
    "value under its key": Export(
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-3.5e-03,5.0e-06,\n" + rows("{i},{a},{b},"),
        "CH1,CH2",
        200_000,
        units="Volt,Volt",
    ),
    "oscilloscope": Export(
        "Model,MSO54\nHorizontal Units,s\nSample Interval,8e-09\nRecord Length,200\n"
        "Gating,0.0% to 100.0%\nProbe Attenuation,10,10\nVertical Units,V,A\nLabel,,\n"
        "TIME,CH1,CH2\n" + rows("{t:.4e},{a},{b}", step=8e-9),
        "CH1,CH2",
        125e6,
        units="V,A",
    ),
    "numbered inputs": Export(
        "x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:+E},{a},{b}"), "1,2", 1000
    ),
    "segment list": Export(
        "WAVE,123,Waveform\nSegments,1,SegmentSize,200\nSegment,TrigTime,Since\n"
        "#1,05-Mar-2024 10:20:30,0\nTime,Ampl,Other\n" + rows("{t:g},{a},{b}"),
        "Ampl,Other",
        1000,
    ),
    "settings beside the data": Export(beside(SCOPE, rows("{t:.6f},{a},{b}")), "ch4,ch5", 1000),
    "table of settings": Export(
        "No,Gain,Offset\n1,2.0,0.1\n2,4.0,0.2\ntime,a,b\n" + rows("{t:g},{a},{b}"), "a,b", 1000
    ),
    "gains under the names": Export(
        "time,a,b\nGain,1000,500\n" + rows("{t:g},{a},{b}"), "a,b", 1000
    ),
    "start and rate": Export(
        "1709634030.000000, 1709634030.000000\n32.000000, 32.000000\n" + rows("{a},{b}"),
        "ch0,ch1",
        32,
    ),
    "date and rate": Export(
        "2024-03-05 10:20:30,2024-03-05 10:20:30\n32.0,32.0\n" + rows("{a},{b}"), "ch0,ch1", 32
    ),
    "names in a list": Export(
        "title:x, recorded:05.03.24 10.20.30, sampling:128, labels:COUNTER AF3 F7, chan:3\n"
        + rows("{i},{a},{b}"),
        "AF3,F7",
        128,
    ),
    "names in json": Export(
        f"# Signals\n# {json.dumps({'00:07': SIGNALS})}\n# End\n".replace('"rate', '"sampling rate')
        + rows("{i}\t{a}\t{b}\t"),
        "A1,A2",
        1000,
    ),
    "actigraph": Export(
        "---- Data File Created By ActiGraph GT3X+ v6.13.3 date format M/d/yyyy at 30 Hz ----\n"
        "Start Time 10:20:30\nEpoch Period (hh:mm:ss) 00:00:00\n--------\nAxis1,Axis2\n"
        + rows("{a},{b}"),
        "Axis1,Axis2",
        30,
    ),
    "logger": Export(
        '"TOA5","site","CR1000","1","os","prog","7","Hourly"\n"TIMESTAMP","RECORD","air","soil"\n'
        '"TS","RN","Deg C","Deg C"\n"","","Smp","Avg"\n' + rows('"{d}",{i},{a},{b}', step=60),
        "air,soil",
        1 / 60,
        units="Deg C,Deg C",
    ),
    "milliseconds after a colon": Export(
        rows("{d:%Y-%m-%d %H:%M:%S:%f},{a},{b}", step=0.01), "ch1,ch2", 100
    ),
    "milliseconds apart": Export(
        "stamp,ms,a,b\n"
        + rows("{d:%Y-%m-%d %H:%M:%S},{d:%f}!,{a},{b}", step=0.1).replace("000!", ""),
        "a,b",
        10,
    ),
    "keys and values only": Export(
        "Subject,Ann\nSampling Rate,500\n" + rows("{a},{b}"), "ch0,ch1", 500
    ),
    "a row of settings": Export("a,b\n32,32\n" + rows("{a},{b}"), "a,b", None),
    "spaced signs": Export("t,a,b\n" + rows("{t:g},{a},{b}").replace("-", "- "), "a,b", 1000),
    "thinned": Export("# Sample rate: 4 kHz\ntime,a,b\n" + rows("{t:g},{a},{b}"), "a,b", 1000),
    "clock starts again": Export(
        rows("{t:g},{a},{b}", 0, 100) + rows("{t:g},{a},{b}", 100), "ch1,ch2", 1000, 2
    ),
    "titled blocks": Export(
        "Trial 1\na,b\n" + rows("{a},{b}", 0, 100) + "\nTrial 2\na,b\n" + rows("{a},{b}", 100),
        "a,b",
        None,
        2,
    ),
    "begun within a row": Export("17\n" + rows("{t:g},{a},{b}"), "ch1,ch2", 1000),
    "one marker": Export("t,a,b\n" + every(999, rows("{t:g},{a},{b}"), ",1"), "a,b", 1000),
    "many markers": Export("t,a,b\n" + every(4, rows("{t:g},{a},{b}"), ",7"), "a,b", 1000),
    "a word at first": Export(
        "t\ta\tb\n" + rows("{t:g}\t{a}\t{b}").replace("\n", "\tTrial 1\n", 1), "a,b", 1000
    ),
    "a word for the first time": Export(
        "t\ta\tb\nstart" + rows("{t:g}\t{a}\t{b}")[1:], "a,b", 1000
    ),
    "unnamed markers": Export("t,a,b\n" + rows("{t:g},{a},{b},0"), "a,b", 1000),
    "markers mostly there": Export(
        "t,a,b,marker\n" + every(5, rows("{t:g},{a},{b},0"), "!").replace(",0!", ""), "a,b", 1000
    ),
    "event rows": Export(
        "time,RAW_TP9,RAW_AF7,Elements\n"
        + every(50, rows("{t:g},{a},{b},"), "\n0.0001,,,/muse/blink"),
        "RAW_TP9,RAW_AF7",
        1000,
    ),
    "another sensor's rows": Export(
        "time,Fp1,Fp2,AccX\n" + rows("{t:g},{a},{b},\n{t:g},,,0.9{i}"), "Fp1,Fp2", 1000
    ),
    "serial dates": Export(
        "Date,a,b\n" + rows("45356.{t:08.0f},{a},{b}", step=1e8 / 1440), "a,b", 1 / 60
    ),
    "serial times": Export(
        "Time,a,b\n" + rows("45356.{t:08.0f},{a},{b}", step=1e8 / 86400), "a,b", 1
    ),
    "seconds since midnight": Export(
        "Time,a,b\n" + rows("45356.{t:03.0f},{a},{b}", step=4), "a,b", 250
    ),
    "month names": Export(
        "date\tsite\ta\tb\n" + rows("{d:%d %b %Y}\tPlot 4\t{a}\t{b}", step=86400), "a,b", 1 / 86400
    ),
    "month first": Export(
        "when,a,b\n" + rows('"{d:%B %d, %Y %I:%M %p}",{a},{b}', step=3600), "a,b", 1 / 3600
    ),
    "day first": Export("d,a,b\n" + rows("{d:%d/%m/%Y},{a},{b}", step=86400), "a,b", 1 / 86400),
    "date beside time": Export(
        "Date;Time;a;b\n" + rows("{d:%d.%m.%y;%H:%M};{a};{b}", step=43200), "a,b", 1 / 43200
    ),
    "dashes for units": Export("time,a,b\n,-,-\n" + rows("{d},{a},{b}", step=1), "a,b", 1),
    "newest first": Export("time,a,b\n" + backwards(rows("{t:g},{a},{b}")), "a,b", 1000),
    "newest date first": Export(
        "Date,a,b\n" + backwards(rows("{d:%m/%d/%Y %H:%M},{a},{b}", step=3600)), "a,b", 1 / 3600
    ),
}


def assert_reads(unbraid, name, export):
    values, described = read(unbraid, name)
    assert (",".join(names(described)), described["segments"]) == (export.names, export.segments)
    assert described["rate"] == pytest.approx(export.rate)
    assert_array_equal(values, X)
    units = [channel["unit"] for channel in described["all_channels"] if not channel["left_out"]]
    assert export.units in (None, ",".join(units))


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_gives_the_clean_result_and_so_does_its_cleaned_copy(unbraid, form):
    (unbraid.folder / "x.txt").write_text(EXPORTS[form].text, newline="\r\n")
    assert_reads(unbraid, "x.txt", EXPORTS[form])
    clean(unbraid, "x.txt", "y.txt")
    assert_reads(unbraid, "y.txt", EXPORTS[form])
    lines = [line for line in EXPORTS[form].text.splitlines() if line.strip()]
    assert len((unbraid.folder / "y.txt").read_text().splitlines()) == len(lines)


@pytest.mark.parametrize("form", ["labchart, no time", "start and rate", "event rows"])
def test_another_dialect_keeps_the_rate_and_the_segments(unbraid, form):
    (unbraid.folder / "x.txt").write_text(EXPORTS[form].text)
    clean(unbraid, "x.txt", "y.tsv")
    assert_reads(unbraid, "y.tsv", EXPORTS[form])


RATES = {
    "Sampling rate (kHz): 2": 2000,
    "Sample Rate,1.5 kS/s": 1500,
    "#Sample rate: 8e+06Hz": 8e6,
    "% Acquisition rate: 100MSa/s": 1e8,
    "Sample rate: 1,000 Hz": 1000,
    "SampleRateHz=250": 250,
    "Sampling interval [ms],4": 250,
    "Sample period = 20 µs": 50_000,
    "Sample Rate,250,250,250": 250,
    "Sampling rate: 6 samples/min": 0.1,
    "sampling rate:eeg_128;mot_32": 128,
    "// Update Rate: 100.0Hz": 100,
    "Fs = 500": 500,
    "250 samples/sec": 250,
    "Sampling interval: 4": None,
    "Heart rate: 60": None,
    "Low-pass at 30 Hz": None,
}


@pytest.mark.parametrize("line", RATES)
def test_a_stated_rate_is_read_in_its_unit(unbraid, line):
    (unbraid.folder / "x.csv").write_text(f"{line}\nleft,right\n" + rows("{a},{b}"), "utf-8")
    assert unbraid.json("info x.csv")["input"]["rate"] == pytest.approx(RATES[line])


def test_events_and_starts_are_read(unbraid):
    def describe(form):
        (unbraid.folder / "x.txt").write_text(EXPORTS[form].text)
        return unbraid.json("info x.txt")["input"]

    assert annotations(describe("event rows")) == [
        (t / 1000, 0, "/muse/blink") for t in (4, 54, 104, 154)
    ]
    assert describe("start and rate")["start"] == "2024-03-05T10:20:30"
    assert describe("serial dates")["start"] == "2024-03-05T00:00:00"
    assert describe("day first")["start"] == "2024-03-09T00:00:00"
    assert describe("date beside time")["start"] == "2024-03-09T14:05:00"


def test_a_missing_sample_is_no_event_and_a_falling_signal_no_clock(unbraid):
    cooling = np.round(90 * np.exp(-np.arange(COUNT) / 50), 3)
    lines = [f"{t},North,{a}" for t, a in zip(cooling, X[:, 0], strict=True)]
    lines[50] = ",North,"
    (unbraid.folder / "x.csv").write_text("T,site,a\n" + "\n".join(lines) + "\n")
    expected = np.c_[cooling, X[:, 0]]
    expected[50] = np.nan
    assert_array_equal(read(unbraid, "x.csv")[0], expected)


def test_round_first_values_are_a_sample(unbraid):
    decay = 20 * np.exp(-np.arange(COUNT)[:, None] / [70, 90])
    np.savetxt(unbraid.folder / "x.csv", decay, "%.17g", ",", header="a,b", comments="")
    assert_array_equal(read(unbraid, "x.csv")[0], decay)


def test_a_log_cut_anywhere_in_its_last_row_gives_the_rows_before(unbraid):
    whole, last = "t,a,b\n" + rows("{t:.3f},{a},{b}"), "0.200,-1.125,-2.375"
    for length in range(1, len(last)):
        (unbraid.folder / "x.csv").write_text(whole + last[:length])
        assert "cut short in line 202" in unbraid("convert x.csv -o y.npy").stderr
        assert_array_equal(unbraid.load("y.npy"), X)
    (unbraid.folder / "x.csv").write_text(whole + last)
    result = unbraid.json("info x.csv")
    assert (result["input"]["samples"], result["warnings"]) == (COUNT + 1, [])


def test_files_of_one_trace_each_are_channels(unbraid):
    for name in "ab":
        (unbraid.folder / f"{name}.csv").write_text(beside(SCOPE, rows(f"{{t:.6f}},{{{name}}}")))
    values, described = read(unbraid, "a.csv b.csv")
    assert_array_equal(values, X)
    assert (names(described), described["rate"]) == (["a", "b"], 1000)


SETTINGS = [
    ["Operator", "Ann"],
    ["Serial", "10442"],
    ["Gain", "1000", "500"],
    ["Offset", "0.125", "0.250"],
    ["Recorded", "2024-03-05", "10:20:30"],
    ["Filter", "0.5 Hz", "35 Hz"],
    ["Firmware 2.1.4"],
    ["7", "7", "7"],
    ["", "", ""],
]


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    preamble=st.lists(st.sampled_from(SETTINGS), max_size=8, unique_by=tuple),
    separator=st.sampled_from(",;\t"),
    units=st.sampled_from(["", "s,mV,mV\n", "-,-,-\n", "(s),(uV),\n"]),
    blocks=st.booleans(),
    newest_first=st.booleans(),
)
def test_any_preamble_leaves_the_result_alone(
    unbraid, preamble, separator, units, blocks, newest_first
):
    head = "".join(",".join(line) + "\n" for line in preamble) + f"time,left,right\n{units}"
    lines = rows("{t:.3f},{a},{b}").splitlines(keepends=True)[:: -1 if newest_first else 1]
    text = "".join([head, *lines[:120], head * blocks, *lines[120:]]).replace(",", separator)
    (unbraid.folder / "x.csv").write_text(text.replace(".", ",") if separator == ";" else text)
    result = unbraid.json("convert x.csv -o y.npy")["input"]
    assert (result["rate"], result["segments"]) == (1000, 1 + blocks)
    assert_allclose(unbraid.load("y.npy"), X, rtol=0)
