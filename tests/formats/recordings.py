"""Recordings for the tests, written by other libraries or by hand, and calls that they share."""

import datetime
import warnings

import edfio
import mne
import numpy as np

START = datetime.datetime(2024, 3, 9, 14, 5, 6)


def noise(samples=500, channels=3, seed=0):
    return np.random.default_rng(seed).standard_normal((samples, channels))


def read(unbraid, arguments):
    """The signal as the program reads it, and its description."""
    described = unbraid.json(f"info {arguments}")["input"]
    unbraid(f"convert {arguments} -o read.npy")
    return unbraid.load("read.npy"), described


def names(described):
    return [channel["name"] for channel in described["all_channels"] if not channel["left_out"]]


def left_out(described):
    return {c["name"]: c["left_out"] for c in described["all_channels"] if c["left_out"]}


def annotations(described):
    return [
        (round(a["onset"], 6), round(a["duration"], 6), a["text"]) for a in described["annotations"]
    ]


def save_model(unbraid, pattern):
    """Removing its one source takes `pattern` times the first channel from every channel."""
    source = {"initial": [1], "transitions": [[1]], "means": [0], "variances": [1]}
    model = {
        "format": 1,
        "model": "independent",
        "mean": np.zeros(len(pattern)),
        "mixing": np.reshape(pattern, (-1, 1)),
        "unmixing": np.eye(1, len(pattern)),
        "sources": [source],
    }
    unbraid.save("model.json", model)


def clean(unbraid, arguments, output, pattern=None):
    """Removes nothing, unless there is a pattern."""
    count = unbraid.json(f"info {arguments}")["input"]["channels"]
    save_model(unbraid, np.eye(count)[0] if pattern is None else pattern)
    removal = "" if pattern is None else "--remove 0"
    return unbraid(f"clean model.json {arguments} {removal} -o {output}")


def with_mne(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return mne.io.read_raw(path, preload=True, verbose="error")


def mne_annotations(raw):
    return [
        (round(a["onset"], 5), round(a["duration"], 5), a["description"]) for a in raw.annotations
    ]


def save_edf(path, extra=(), marks=(), seconds=4):
    """Three channels of EEG at 100 Hz that fill their range. Returns them as they are stored."""
    signals = [
        edfio.EdfSignal(
            50 * values[: seconds * 100],
            100,
            label=label,
            physical_dimension="uV",
            transducer_type="AgCl",
        )
        for label, values in zip(["EEG Fz", "EEG Cz", "EOG"], noise(seconds * 100).T, strict=True)
    ]
    edfio.Edf(
        [*signals, *extra],
        patient=edfio.Patient(code="P7"),
        recording=edfio.Recording(startdate=START.date()),
        starttime=START.time(),
        annotations=[edfio.EdfAnnotation(*mark) for mark in marks],
    ).write(path)
    return np.column_stack([signal.data for signal in signals])


def save_by_hand(path, signals, *, width=2, reserved="", lists=None, **changed):
    """EDF or BDF with records of a second. `signals` maps a label to its digital values, records x
    samples, and the physical range; `lists` has the annotation bytes of each record."""
    most = 2 ** (8 * width - 1)
    runs = [
        np.asarray(values, "<i4")[..., None].view(np.uint8)[..., :width].reshape(len(values), -1)
        for values, _ in signals.values()
    ]
    labels, ranges = list(signals), [limits for _, limits in signals.values()]
    if lists:
        runs.append(np.array([list(text.ljust(120, b"\0")) for text in lists], np.uint8))
        labels.append("EDF Annotations")
        ranges.append((-1, 1))
    count = len(labels)
    header = {
        "version": (8, "0" if width == 2 else "\xffBIOSEMI"),
        "subject": (160, "X X X X".ljust(80) + "Startdate 09-MAR-2024 X X X"),
        "start": (16, "09.03.2414.05.06"),
        "size": (8, 256 * (count + 1)),
        "reserved": (44, reserved),
        "records": (8, len(runs[0])),
        "duration": (8, 1),
        "count": (4, count),
        "labels": (16, *labels),
        "transducers": (80, *[""] * count),
        "units": (8, *["uV"] * count),
        "lows": (8, *[low for low, _ in ranges]),
        "highs": (8, *[high for _, high in ranges]),
        "least": (8, *[-most] * count),
        "most": (8, *[most - 1] * count),
        "filters": (80, *[""] * count),
        "samples": (8, *[run.shape[1] // width for run in runs]),
        "rest": (32, *[""] * count),
    }
    text = "".join(
        str(changed.get(key, value)).ljust(size)
        for key, (size, *values) in header.items()
        for value in values
    )
    path.write_bytes(text.encode("latin-1") + np.hstack(runs).tobytes())


def save_brainvision(
    path, values, *, kind="INT_16", markers=(), more="", encoding="utf-8", **changed
):
    common = {
        "DataFile": path.with_suffix(".eeg").name,
        "MarkerFile": path.with_suffix(".vmrk").name,
        "DataFormat": "BINARY",
        "DataOrientation": "MULTIPLEXED",
        "NumberOfChannels": 3,
        "SamplingInterval": 4000,
    } | changed
    entries = "\n".join(f"{key}={value}" for key, value in common.items())
    path.write_text(
        f"Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\n{entries}\n"
        f"[Binary Infos]\nBinaryFormat={kind}\n{more}\n"
        "[Channel Infos]\nCh1=Fp1,,0.1,µV\nCh2=C\\1z,,0.5\nCh3=GSR,,,µS\n"
        "[Coordinates]\nCh1=1,-90,-72\nCh2=1,45,90\nCh3=0,0,0\n[Comment]\nkept\n",
        encoding,
    )
    lines = "".join(f"Mk{i + 1}={marker}\n" for i, marker in enumerate(markers))
    path.with_suffix(".vmrk").write_text(
        f"Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n{lines}", encoding
    )
    path.with_suffix(".eeg").write_bytes(values if isinstance(values, bytes) else values.tobytes())
