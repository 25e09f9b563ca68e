"""The truth is what the wfdb package reads. It writes only some formats, so the rest are bytes."""

import subprocess

import numpy as np
import pytest
import wfdb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from recordings import left_out, names, read

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def save(unbraid, header, size=2400, name="x", seed=0):
    (unbraid.folder / f"{name}.hea").write_text(header)
    (unbraid.folder / f"{name}.dat").write_bytes(np.random.default_rng(seed).bytes(size))


def peer(unbraid, name="x", **options):
    return wfdb.rdrecord(str(unbraid.folder / name), **options)


def assert_same(unbraid, name="x"):
    values, described = read(unbraid, f"{name}.hea")
    assert_allclose(values, peer(unbraid, name).p_signal, rtol=1e-12, atol=1e-9)
    return values, described


@pytest.mark.parametrize("form", [8, 16, 24, 32, 61, 80, 160, 212, 310, 311])
@pytest.mark.parametrize("signals", [1, 3])
def test_every_format_is_read(unbraid, form, signals):
    lines = [f"x.dat {form}+6 {3 + c}.5(-{7 * c})/uV 12 0 4 0 0 lead {c}" for c in range(signals)]
    save(unbraid, "\n".join([f"x {signals} 360 101", *lines, "# a comment"]))
    if form == 311:  # the top two bits of each word are unused, and zero
        (
            np.fromfile(unbraid.folder / "x.dat", "u1")
            & np.tile(np.uint8([255, 63, 255, 255]), 600)
        ).tofile(unbraid.folder / "x.dat")
    _, described = assert_same(unbraid)
    assert (described["format"], described["rate"]) == ("WFDB", 360)
    assert names(described) == [f"lead {c}" for c in range(signals)]
    assert {channel["unit"] for channel in described["all_channels"]} == {"uV"}


@pytest.mark.parametrize("form", ["16", "24", "32", "80", "212"])
def test_missing_samples_stay_missing(unbraid, form):
    signal = np.random.default_rng(0).normal(size=(301, 3))
    signal[[0, 17, 300], [0, 2, 1]] = np.nan
    layout = {"units": ["mV"] * 3, "sig_name": list("abc"), "fmt": [form] * 3}
    wfdb.wrsamp("x", 250, p_signal=signal, write_dir=str(unbraid.folder), **layout)
    values, _ = assert_same(unbraid)
    assert (np.isnan(values) == np.isnan(signal)).all()
    assert "checksum" not in unbraid("info x.dat").stderr


def test_fields_that_are_left_out_have_their_defaults(unbraid):
    save(unbraid, "# first\r\n\r\nx 2\r\nx.dat 16\r\nx.dat 16 0 12 1024\r\n")
    values, described = assert_same(unbraid)
    assert (described["rate"], len(values)) == (250, 600)


def test_signals_may_lie_in_several_files_and_be_skewed(unbraid):
    save(unbraid, "", name="y", seed=1)
    record = "x 3 128/64(5) 200 14:05:06.5 09/03/2024"
    save(unbraid, f"{record}\nx.dat 212 100\nx.dat 212:3 100\ny.dat 16 50", size=600)
    values, described = assert_same(unbraid)
    assert np.isnan(values[-3:, 1]).all()
    assert described["start"] == "2024-03-09T14:05:06.500000"


def test_a_frame_may_hold_several_samples(unbraid):
    fields = "200 12 0 0 0 0"
    lines = [f"x.dat 16x4 {fields} I", f"x.dat 16 {fields} resp", f"x.dat 16x4 {fields} II"]
    save(unbraid, "\n".join(["x 3 125 100", *lines]))
    values, described = read(unbraid, "x.hea")
    first, slow, second = peer(unbraid, smooth_frames=False).e_p_signal
    assert_allclose(values, np.c_[first, second])
    assert (described["rate"], list(left_out(described))) == (500, ["resp"])
    assert_allclose(read(unbraid, "x.hea --channels resp")[0].ravel(), slow)


def signal_line(file, gain, name):
    return f"{file} 16 {gain}/mV 12 0 0 0 0 {name}\n"


@pytest.mark.parametrize("variable", [False, True])
def test_segments_are_joined(unbraid, variable):
    both = signal_line("a.dat", 100, "I") + signal_line("a.dat", 100, "II")
    save(unbraid, f"a 2 250 100\n{both}", name="a")
    if variable:
        save(unbraid, "b 1 250 50\n" + signal_line("b.dat", 7, "II"), name="b", seed=1)
        save(unbraid, "l 2 250 0\n" + both.replace("a.dat 16", "~ 0"), name="l")
        save(unbraid, "x/4 2 250 170\nl 0\na 100\n~ 20\nb 50\n")
    else:
        save(unbraid, "b 2 250 50\n" + both.replace("a.dat", "b.dat"), name="b", seed=1)
        save(unbraid, "x/2 2 250 150\na 100\nb 50\n")
    values, described = assert_same(unbraid)
    assert (names(described), np.isnan(values).sum()) == (["I", "II"], 90 * variable)


def test_a_wrong_checksum_is_a_warning(unbraid):
    save(unbraid, "x 1 250 100\nx.dat 16 200 12 0 0 123 0 I")
    assert "signal 0 does not have the header's checksum" in unbraid("info x.hea").stderr


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("# nothing", "no record line"),
        ("x two", "line 1 has no valid number of signals"),
        ("x 1 -5\nx.dat 16", "sampling frequency"),
        ("x 3 250\nx.dat 16", "declares 3 signals, and describes 1"),
        ("x 1 250\n\nx.dat 16 high", "line 3 has no valid gain"),
        ("x 1 250\nx.dat 16x0", "samples in a frame"),
        ("x 1 250\nx.dat 516", "format 516"),
        ("x 2 250\nx.dat 16\nx.dat 212", "not their format"),
        ("x 1 250 1201\nx.dat 16", "holds 1200 samples of each signal, not 1201"),
        ("x 1 250\nx.dat 16+9999", "truncated"),
        ("x 1 250\ngone.raw 16", "gone.raw"),
        ("x/1 1 250\nx 10", "a segment must have signals"),
        ("x/1 1 250\ngone 10", "gone.hea"),
        ("x/2 1 250\na 10\n~ 999999999999", "gaps"),
    ],
)
def test_a_bad_record_is_refused(unbraid, header, cause):
    save(unbraid, "a 1 250\na.dat 16", name="a")
    save(unbraid, header)
    unbraid.refuses("convert x.hea -o y.npy", 1, cause)


FIELDS = st.sampled_from(
    ["0", "1", "3", "212", "310", "8x3", "16:999", "-1", "1e99", "2(", "~", ""]
)


@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(FIELDS, min_size=4, max_size=4))
def test_no_header_crashes_it(unbraid, fields):
    frames, form, gain, initial = fields
    save(unbraid, f"x 2 250 {frames}\n" + f"x.dat {form} {gain} 12 0 {initial}\n" * 2, size=50)
    command = unbraid.command("convert x.hea -o y.npy")
    done = subprocess.run(command, cwd=unbraid.folder, capture_output=True, text=True)
    assert done.returncode == 0 or (done.returncode, done.stderr[:9]) == (1, "unbraid: ")
