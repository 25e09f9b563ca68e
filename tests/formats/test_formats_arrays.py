"""NPY, NPZ, MAT and EEGLAB."""

import struct

import h5py
import hdf5storage
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from recordings import annotations, clean, left_out, names, noise, read, save_edf, with_mne
from scipy.io import loadmat, savemat

X = noise()


@pytest.mark.parametrize(
    "kind", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"]
)
def test_every_type_order_and_byte_order_is_exact(unbraid, kind):
    whole = np.dtype(kind).kind in "iu"
    limits = np.iinfo(kind) if whole else None
    values = (
        np.random.default_rng(0).integers(limits.min, limits.max, X.shape, kind)
        if whole
        else X * 10.0 ** np.array([-6, 0, 3])
    )
    for byte_order, order in ("<C", ">F"):
        stored = np.array(values, np.dtype(kind).newbyteorder(byte_order), order=order)
        unbraid.save("x.npy", stored)
        unbraid("convert x.npy -o y.npy")
        assert_array_equal(unbraid.load("y.npy"), stored.astype(float))


def test_orientation_is_a_stated_rule_or_a_question(unbraid):
    unbraid.save("x.npy", X.T)
    assert "channels x samples" in "".join(unbraid.json("info x.npy")["notes"])
    assert_array_equal(read(unbraid, "x.npy")[0], X)
    unbraid.save("x.npy", X[:20].T)
    unbraid.refuses("info x.npy", 1, "--orientation")
    assert_array_equal(read(unbraid, "x.npy --orientation channels-first")[0], X[:20])
    assert_array_equal(read(unbraid, "x.npy --orientation samples-first")[0], X[:20].T)


@pytest.mark.parametrize(
    "shape", [(500,), (500, 3), (3, 500), (5, 3, 100), (5, 100, 3), (2, 2, 300_000)]
)
def test_a_cleaned_array_keeps_its_shape(unbraid, shape):
    stored = np.random.default_rng(0).standard_normal(shape, np.float32)
    unbraid.save("x.npy", np.asfortranarray(stored))
    clean(unbraid, "x.npy", "y.npy")
    assert_array_equal(unbraid.load("y.npy"), stored, strict=True)


def test_three_axes_are_epochs(unbraid):
    epochs = X.reshape(5, 100, 3)
    unbraid.save("x.npy", epochs.transpose(0, 2, 1))
    savemat(unbraid.folder / "x.mat", {"trials": epochs.T})
    for name in ("x.npy", "x.mat"):
        values, described = read(unbraid, name)
        assert_array_equal(values, X)
        assert described["segments"] == 5
    clean(unbraid, "x.mat", "y.mat")
    assert_array_equal(loadmat(unbraid.folder / "y.mat")["trials"], epochs.T)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (X * 1j, "complex"),
        (np.array(["a"]), "text"),
        (np.zeros(9, "f4,f4"), "records"),
        (np.zeros((2,) * 4), "three axes"),
        (X[:0], "0 x 3"),
    ],
)
def test_what_is_no_recording_is_refused(unbraid, stored, cause):
    unbraid.save("x.npy", stored)
    unbraid.refuses("info x.npy", 1, cause)


def save_hdf5_mat(path, variables):
    hdf5storage.savemat(
        path, variables, appendmat=False, truncate_existing=True, store_python_metadata=False
    )


SAVERS = {
    "stored.npz": lambda path, variables: np.savez(path, **variables),
    "deflated.npz": lambda path, variables: np.savez_compressed(path, **variables),
    "plain.mat": savemat,
    "deflated.mat": lambda path, variables: savemat(path, variables, do_compression=True),
    "hdf5.mat": save_hdf5_mat,
}


@pytest.mark.parametrize("name", SAVERS)
def test_the_variable_is_the_one_large_array_or_named(unbraid, name):
    path = unbraid.folder / name
    SAVERS[name](path, {"times": np.arange(500), "eeg": X, "fs": 250})
    values, described = read(unbraid, name)
    assert_array_equal(values, X)
    assert described["rate"] == 250
    SAVERS[name](path, {"before": X, "after": -X[:400]})
    unbraid.refuses(f"info {name}", 1, "after (400 x 3)")
    unbraid.refuses(f"info {name} --variable during", 2, "during")
    assert_array_equal(read(unbraid, f"{name} --variable after")[0], -X[:400])
    path.write_bytes(path.read_bytes()[:-4000])
    unbraid.refuses(f"info {name}", 1, "truncated")


@pytest.mark.parametrize("name", SAVERS)
def test_names_beside_an_array_are_used(unbraid, name):
    variables = {
        "data": X[:20].T,
        "labels": np.array(["Fz", "Pøz", "Trigger"], object if "hdf5" in name else str),
    }
    SAVERS[name](unbraid.folder / name, variables if "npz" in name else {"session": variables})
    values, described = read(unbraid, name)
    assert_array_equal(values, X[:20, :2])
    assert (names(described), left_out(described)) == (["Fz", "Pøz"], {"Trigger": "a trigger"})


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 5, 7, 8, 9])
def test_hdf5_chunks_of_any_shape_are_exact(unbraid, seed):
    rng = np.random.default_rng(seed)
    shape = ((1501, 7), (3, 700, 5))[seed % 2]  # HDF5 reverses the axes
    stored = (1000 * rng.standard_normal(shape)).astype(("<f8", ">f4", "<i2", "<f4")[seed // 3])
    chunks = (1, 1) if seed == 0 else tuple(int(rng.integers(1, size + 1)) for size in shape)
    filters = {"compression": "gzip", "shuffle": seed % 3 > 0, "fletcher32": seed % 3 > 1}
    path = unbraid.folder / "x.mat"
    save_hdf5_mat(path, {})
    with h5py.File(path, "a") as file:
        file.create_dataset("whole", data=stored, chunks=chunks, **filters)
        file.create_dataset("part", shape, stored.dtype, chunks=chunks, **filters)[1:] = stored[1:]
    expected = stored.reshape(-1, shape[-1]).astype(float)
    line = "x.mat --orientation channels-first --channels * --variable"
    assert_array_equal(read(unbraid, f"{line} whole")[0], expected)
    expected[: len(expected) // shape[0]] = 0  # chunks that were never written are absent
    assert_array_equal(read(unbraid, f"{line} part")[0], expected)


def test_a_damaged_hdf5_chunk_is_refused(unbraid):
    path = unbraid.folder / "x.mat"
    save_hdf5_mat(path, {"data": np.random.default_rng(0).standard_normal((20000, 3))})
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    unbraid.refuses("info x.mat", 1, "damaged")


@pytest.mark.parametrize(
    ("chunks", "stored", "damaged"),
    [
        (None, struct.pack("<4Q", 3, 1200, 3, 1200), struct.pack("<4Q", 3, 1300, 3, 1300)),
        ((3, 300), struct.pack("<3I", 3, 300, 8), struct.pack("<3I", 3, 1200, 8)),
        ((3, 300), struct.pack("<3I", 3, 300, 8), struct.pack("<3I", 1 << 16, 300, 8)),
    ],
    ids=["dataset", "longer chunks", "chunks beyond the dataset"],
)
def test_a_damaged_hdf5_shape_is_refused(unbraid, chunks, stored, damaged):
    path = unbraid.folder / "x.mat"
    save_hdf5_mat(path, {"rate": 100.0})
    with h5py.File(path, "r+", libver="earliest") as file:
        values = np.random.default_rng(0).standard_normal((3, 1200))
        file.create_dataset("data", data=values, chunks=chunks, compression=chunks and "gzip")
        file["later"] = np.arange(400.0)
    assert_array_equal(read(unbraid, "x.mat")[0], values.T)
    content = path.read_bytes()
    assert content.count(stored) == 1
    path.write_bytes(content.replace(stored, damaged))
    unbraid.refuses("info x.mat", 1, "damaged")


def test_mat_keeps_the_whole_description(unbraid):
    save_edf(unbraid.folder / "x.edf", marks=[(1.5, 0.5, "BAD_Öl")])
    unbraid("convert x.edf x.edf -o y.mat")
    values, before = read(unbraid, "x.edf x.edf")
    written = loadmat(unbraid.folder / "y.mat", simplify_cells=True)
    assert_array_equal(written["data"], values)
    assert (written["rate"], list(written["labels"])) == (100, names(before))
    assert written["annotations"][0] == {"onset": 1.5, "duration": 0.5, "text": "BAD_Öl"}
    after = read(unbraid, "y.mat")[1]
    for key in ("rate", "start", "all_channels", "segments", "bad_samples"):
        assert after[key] == before[key]


def records(fields, rows):
    return np.array(rows, [(field, object) for field in fields.split()])


def save_eeglab(path, data, nested=True, saver=savemat, **changed):
    dataset = {
        "nbchan": 3.0,
        "pnts": 500.0,
        "trials": 1.0,
        "srate": 100.0,
        "data": data,
        "chanlocs": records("labels type", [("Fz", "EEG"), ("left", "EOG"), ("codes", "STIM")]),
        "event": records("type latency duration", [(7.0, 51.0, []), ("boundary", 200.5, 900.0)]),
    } | changed
    saver(path, {"EEG": dataset} if nested else dataset)


@pytest.mark.parametrize("saver", ["deflated.mat", "hdf5.mat"])
@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("embedded", [True, False])
@pytest.mark.parametrize("trials", [1, 5])
def test_eeglab_is_read(unbraid, saver, nested, embedded, trials):
    stored = X.astype("<f4")
    stored.tofile(unbraid.folder / "x.fdt")
    data = np.squeeze(stored.reshape(trials, -1, 3).T) if embedded else "x.fdt"
    save_eeglab(
        unbraid.folder / "x.set", data, nested, SAVERS[saver], trials=trials, pnts=500 / trials
    )
    values, described = read(unbraid, "x.set")
    assert_allclose(values, stored[:, :2], rtol=0)
    assert [channel["type"] for channel in described["all_channels"]] == ["EEG", "EOG", "trigger"]
    assert annotations(described) == [(0.5, 0, "7"), (1.995, 9, "boundary")]
    assert (described["segments"], described["bad_samples"]) == (max(trials, 2), 0)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"pnts": 501}, "truncated: nbchan x pnts"),
        ({"srate": 0}, "srate"),
        ({"nbchan": 2.5}, "nbchan"),
        ({"data": "gone.bin"}, "gone.bin"),
    ],
)
def test_a_faulty_eeglab_field_is_named(unbraid, changed, cause):
    save_eeglab(unbraid.folder / "x.set", **{"data": X.T} | changed)
    unbraid.refuses("info x.set", 1, cause)


def test_a_renamed_set_reads_its_own_data(unbraid):
    for name, values in (("a", -X), ("b", X)):
        values.astype("<f4").tofile(unbraid.folder / f"{name}.fdt")
    save_eeglab(unbraid.folder / "b.set", "a.fdt")
    for name in ("b.set", "b.fdt"):
        assert_allclose(read(unbraid, name)[0], X[:, :2], rtol=1e-6)


@pytest.mark.parametrize("trials", [1, 5])
def test_trials_may_be_missing_and_a_boundary_a_number(unbraid, trials):
    fields = {"nbchan": 3, "pnts": 500 / trials, "srate": 100}
    event = records("type latency", [(7.0, 51.0), (-99.0, 250.5)])
    data = np.squeeze(X.reshape(trials, -1, 3).T)
    savemat(unbraid.folder / "x.set", fields | {"data": data, "event": event})
    values, described = read(unbraid, "x.set")
    assert_array_equal(values, X)
    assert described["segments"] == trials + 1


@pytest.mark.parametrize("polar", [False, True])
@pytest.mark.parametrize(
    ("nose", "front", "right"),
    [
        ("+X", (1, 0), (0, -1)),
        ("+Y", (0, 1), (1, 0)),
        ("-X", (-1, 0), (0, 1)),
        ("-Y", (0, -1), (-1, 0)),
    ],
)
def test_positions_follow_the_nose(unbraid, nose, front, right, polar):
    rows = [
        (name, -np.degrees(np.arctan2(y, x)), 0.5) if polar else (name, x, y, 0.0)
        for name, (x, y) in (("Fpz", front), ("T8", right), ("Oz", np.negative(front)))
    ]
    locations = records("labels theta radius" if polar else "labels X Y Z", rows)
    save_eeglab(unbraid.folder / "x.set", X.T, chanlocs=locations, chaninfo={"nosedir": nose})
    unbraid("convert x.set --round -o y.vhdr")
    found = np.array([c["loc"][:3] for c in with_mne(unbraid.folder / "y.vhdr").info["chs"]])
    assert_allclose(found / abs(found).max(), [[0, 1, 0], [1, 0, 0], [0, -1, 0]], atol=1e-6)


def cells(*items):
    array = np.empty((1, len(items)), object)
    for i, item in enumerate(items):
        array[0, i] = item
    return array


@pytest.mark.parametrize("name", ["deflated.mat", "hdf5.mat"])
@pytest.mark.parametrize(
    "timing", [{"fsample": 250.0}, {"time": cells(np.arange(200) / 250, np.arange(300) / 250)}]
)
def test_fieldtrip_trials_are_the_recording(unbraid, name, timing):
    labels = cells("MLC11", "EEG01", "UPPT01")
    data = timing | {
        "trial": cells(X[:200].T, X[200:].T),
        "label": labels,
        "sampleinfo": np.array([[1.0, 200], [201, 500]]),
        "grad": {"tra": np.ones((300, 600))},
        "hdr": {
            "label": labels,
            "chantype": cells("meggrad", "eeg", "trigger"),
            "chanunit": cells("T", "V", "unknown"),
        },
    }
    SAVERS[name](unbraid.folder / name, {"data": data})
    values, described = read(unbraid, name)
    assert_array_equal(values, X[:, :2])
    assert (described["rate"], described["segments"]) == (250, 2)
    assert [(c["name"], c["type"], c["unit"]) for c in described["all_channels"]] == [
        ("MLC11", "MEG", "T"),
        ("EEG01", "EEG", "V"),
        ("UPPT01", "trigger", ""),
    ]


def test_fieldtrip_in_doubt(unbraid):
    locked = {"trial": X.reshape(5, 100, 3).transpose(0, 2, 1), "label": cells("a", "b", "c")}
    faulty = {"trial": cells(X.T, X[:, :2].T), "label": locked["label"]}
    savemat(unbraid.folder / "x.mat", {"locked": locked, "faulty": faulty})
    unbraid.refuses("info x.mat", 1, "locked or faulty")
    unbraid.refuses("info x.mat --variable faulty", 1, "trial{2}")
    assert_array_equal(read(unbraid, "x.mat --variable locked")[0], X)
