"""What a lab does first, on whichever system the program was built for."""

import subprocess

import edfio
import hdf5storage
import numpy as np
import pytest
import scipy.io
import soundfile

RATE = 200
NAMES = ["Fp1", "Fp2", "Cz"]
MIXING = np.array([[1, 0.5, 0.3], [0.8, -0.7, 0.2], [0.1, 0.6, 1]])
FOLDER = "Müller 脳波"


@pytest.fixture(scope="module")
def sources():
    """A spiky one, a tone and a flat one."""
    draw, time = np.random.default_rng(0), np.arange(10 * RATE) / RATE
    return (
        20 * np.c_[draw.laplace(size=time.size), np.sin(50 * time), draw.uniform(-2, 2, time.size)]
    )


def save(path, values):
    if path.suffix == ".edf":
        signals = [
            edfio.EdfSignal(column, RATE, label=name, physical_range=(-400, 400))
            for name, column in zip(NAMES, values.T, strict=True)
        ]
        edfio.Edf(signals).write(path)
    elif path.suffix == ".csv":
        np.savetxt(path, values, delimiter=",", header=",".join(NAMES), comments="", newline="\r\n")
    else:
        np.save(path, values)


def load(path):
    if path.suffix == ".edf":
        return np.column_stack([signal.data for signal in edfio.read_edf(path).signals])
    return np.loadtxt(path, delimiter=",", skiprows=1) if path.suffix == ".csv" else np.load(path)


@pytest.mark.parametrize("extension", ["edf", "csv", "npy"])
def test_separate_and_clean(unbraid, sources, extension):
    recording, cleaned = f"{FOLDER}/é.{extension}", f"{FOLDER}/cleaned.{extension}"
    result = f"{FOLDER}/out/ü"
    (unbraid.folder / FOLDER).mkdir()
    save(unbraid.folder / recording, sources @ MIXING.T)
    unbraid(["separate", recording, "-o", result, "--format", "npy", "--threads", "2"])
    assert "</html>" in (unbraid.folder / result / "report.html").read_text()
    matches = np.abs(np.corrcoef(sources.T, unbraid.load(f"{result}/sources.npy").T)[:3, 3:])
    assert matches.max(axis=1).min() > 0.995

    (unbraid.folder / cleaned).write_text("an earlier result")
    tone = str(matches[1].argmax())
    unbraid(["clean", f"{result}/model.json", recording, "--remove", tone, "-o", cleaned])
    error = load(unbraid.folder / cleaned) - (sources * [1, 0, 1]) @ MIXING.T
    assert error.std() < 0.05 * sources[:, 1].std()
    names = {path.name for path in (unbraid.folder / FOLDER).iterdir()}
    assert names == {f"é.{extension}", f"cleaned.{extension}", "out"}
    unbraid.refuses(["convert", recording, "-o", f"./{recording}"], 2, f"{recording} is an input")


def test_pipes_carry_every_byte(unbraid):
    values = np.arange(1024, dtype=np.uint8).view(np.int16).reshape(-1, 2)
    unbraid.save("x.npy", values)
    table = subprocess.check_output(
        unbraid.command("convert - -o -"),
        input=(unbraid.folder / "x.npy").read_bytes(),
    )
    assert b"\r" not in table
    assert np.array_equal(np.loadtxt(table.splitlines(), delimiter=",", skiprows=1), values)


def test_a_windows_table_keeps_its_names(unbraid):
    rows = "Schläfe\tStirn µV\r\n" + "".join(f"{t % 7},5\t{t * t % 11},25\r\n" for t in range(50))
    for encoding in ("utf-16", "cp1252", "utf-8-sig"):
        (unbraid.folder / "x.txt").write_bytes(rows.encode(encoding))
        assert unbraid("convert x.txt --channels SCHL* -o -").stdout.startswith("Schläfe\n0")


def write_audio(path, values):
    soundfile.write(path, values, 8000, "PCM_16")


def write_mat(library, **options):
    return lambda path, values: library.savemat(path, {"x": values}, **options)


@pytest.mark.parametrize(
    ("name", "write", "part", "library"),
    [
        ("x.wav", write_audio, "sndfile", "libsndfile"),
        ("x.flac", write_audio, "codecs", "a libsndfile with FLAC"),
        ("x.npz", np.savez_compressed, "libzip", "libzip"),
        ("plain.mat", write_mat(scipy.io), None, None),
        ("packed.mat", write_mat(scipy.io, do_compression=True), "libisal", "ISA-L"),
        ("new.mat", write_mat(hdf5storage, store_python_metadata=False), "hdf5", "HDF5"),
    ],
)
def test_a_format_is_read_or_its_library_is_named(unbraid, name, write, part, library):
    values = np.random.default_rng(1).integers(-999, 999, (300, 2)) / 32768
    write(str(unbraid.folder / name), values)
    if part in unbraid.lacks:
        unbraid.refuses(f"convert {name} -o read.npy", 1, f"needs {library}")
    else:
        unbraid(f"convert {name} -o read.npy")
        assert np.array_equal(unbraid.load("read.npy"), values)
