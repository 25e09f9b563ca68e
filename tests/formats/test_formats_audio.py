import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from recordings import clean, names, noise, read

SOUND = np.clip(noise(3000, 2) / 4, -1, 1)


@pytest.mark.parametrize(
    "kind",
    [
        "wav PCM_U8",
        "wav PCM_16",
        "wav PCM_24",
        "wav PCM_32",
        "wav FLOAT",
        "wav DOUBLE",
        "wav ULAW",
        "wavex PCM_24",
        "rf64 PCM_16",
        "w64 PCM_16",
        "aiff PCM_24",
        "aiff FLOAT",
        "au PCM_16",
        "caf PCM_32",
        "nist PCM_16",
        "flac PCM_16",
        "flac PCM_24",
        "ogg VORBIS",
    ],
)
def test_samples_are_libsndfiles(unbraid, kind):
    container, subtype = kind.split()
    soundfile.write(unbraid.folder / "x", SOUND, 8000, subtype, format=container)
    values, described = read(unbraid, "x")
    assert_allclose(
        values, soundfile.read(unbraid.folder / "x")[0], rtol=0, atol=1e-6 * (container == "ogg")
    )
    assert described["rate"] == 8000


def test_a_long_flac_is_decoded_in_parts(unbraid):
    soundfile.write(unbraid.folder / "x.flac", noise(300_000, 2) / 8, 8000)
    assert_array_equal(
        read(unbraid, "x.flac --threads 2")[0], soundfile.read(unbraid.folder / "x.flac")[0]
    )


@pytest.mark.parametrize(
    "name", ["x.wav", "x.flac", "x.aiff", "x.au", "x.rf64", "x.w64", "x.caf", "x.nist", "x.mp3"]
)
def test_a_truncated_file_is_refused(unbraid, name):
    path = unbraid.folder / name
    soundfile.write(path, SOUND, 8000)
    assert unbraid.json(f"info {name}")["warnings"] == []
    path.write_bytes(path.read_bytes()[:-1000])
    unbraid.refuses(f"info {name}", 1, "truncated")


def test_long_metadata_hide_no_truncation(unbraid):
    path = unbraid.folder / "x.wav"
    soundfile.write(path, SOUND, 8000)
    whole = path.read_bytes()
    chunks = (b"note" + (3).to_bytes(4, "little") + b"odd\0") * 300
    path.write_bytes(whole[:36] + chunks + whole[36:-1000])
    unbraid.refuses("info x.wav", 1, "12000 bytes, but 11000 are there")


@pytest.mark.parametrize("name", ["x.ogg", "x.mp3"])
def test_a_stream_that_breaks_off_is_read_with_a_warning(unbraid, name):
    path = unbraid.folder / name
    soundfile.write(path, noise(40_000, 2) / 8, 8000)
    whole = path.read_bytes().replace(b"Xing", b"\0" * 4)  # no count of frames
    path.write_bytes(whole)
    assert unbraid.json(f"info {name}")["warnings"] == []
    path.write_bytes(whole[: len(whole) * 3 // 4 | 1])
    assert "breaks off" in unbraid.json(f"info {name}")["warnings"][0]


@pytest.mark.parametrize("bits", [12, 20, 32])
def test_a_flac_depth_that_cannot_be_read_is_named(unbraid, bits):
    path = unbraid.folder / "x.flac"
    soundfile.write(path, SOUND, 8000)
    whole = bytearray(path.read_bytes())
    whole[20:22] = (int.from_bytes(whole[20:22], "big") & ~0x1F0 | bits - 1 << 4).to_bytes(2, "big")
    path.write_bytes(whole)
    unbraid.refuses("info x.flac", 1, f"FLAC of {bits} bits")


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("output", ["y.wav", "y.flac"])
def test_removing_nothing_keeps_the_samples(unbraid, subtype, output):
    soundfile.write(unbraid.folder / "x.wav", np.vstack([SOUND, [-1, 1]]), 8000, subtype)
    clean(unbraid, "x.wav", output)
    assert soundfile.info(unbraid.folder / output).subtype == subtype
    assert_array_equal(*(soundfile.read(unbraid.folder / name)[0] for name in ("x.wav", output)))


def test_nothing_clips(unbraid):
    soundfile.write(unbraid.folder / "x.wav", SOUND, 8000)
    stored = soundfile.read(unbraid.folder / "x.wav")[0]
    clean(unbraid, "x.wav", "y.wav", [1, -5])
    assert_allclose(
        soundfile.read(unbraid.folder / "y.wav")[0], stored + stored[:, :1] * [-1, 5], atol=1e-6
    )
    unbraid.refuses("clean model.json x.wav --remove 0 -o y.flac", 1, "Write .wav")


def test_conversion_is_exact_or_refused(unbraid):
    unbraid.save("x.npy", SOUND / 2)
    unbraid("convert x.npy --rate 8000 -o y.wav")
    assert_array_equal(soundfile.read(unbraid.folder / "y.wav")[0], SOUND / 2)
    unbraid.refuses("convert x.npy --rate 8000 -o y.flac", 1, "--round")
    unbraid.refuses("convert x.npy --rate 80.5 -o z.wav", 1, "whole rates")
    unbraid.save("x.npy", noise(100, 9))
    unbraid.refuses("convert x.npy --rate 8000 -o y.flac", 1, "8 channels")


def test_mono_files_are_channels_unless_told_otherwise(unbraid):
    for name, values, rate in [
        ("left", SOUND[:, 0], 8000),
        ("right", SOUND[:, 1], 8000),
        ("short", SOUND[:900, 1], 8000),
        ("fast", SOUND[:, 1], 16000),
    ]:
        soundfile.write(unbraid.folder / f"{name}.wav", values, rate, "DOUBLE")
    values, described = read(unbraid, "left.wav right.wav")
    assert_array_equal(values, SOUND)
    assert names(described) == ["left", "right"]
    unbraid.refuses("info left.wav short.wav", 1, "--join")
    unbraid.refuses("info left.wav fast.wav", 1, "16000 Hz")
    assert_array_equal(read(unbraid, "left.wav short.wav --join channels")[0], SOUND[:900])
    values, described = read(unbraid, "left.wav short.wav --join segments")
    assert_array_equal(values[:, 0], np.r_[SOUND[:, 0], SOUND[:900, 1]])
    assert described["segments"] == 2
