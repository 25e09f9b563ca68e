"""Reading and writing each format, beside the library that its users would call.

Each side converts the file to NPY, or NPY to the file: unbraid as a whole process, the peer with
its imports done. Then each does the job inside Python, where reading gives an array of float64.
"""

import sys
import time
import warnings

import hdf5storage
import mne
import numpy as np
import pandas as pd
import soundfile
from program import Program, parser, print_header, print_row, processor_time
from scipy import io, signal

RATE = 1000
AUDIO_CHANNELS = 8
ROUNDS = 4


def with_mne(path):
    return mne.io.read_raw(path).get_data().T


def by_mne(path, values):
    info = mne.create_info(values.shape[1], RATE, "eeg")
    mne.export.export_raw(path, mne.io.RawArray(values.T * 1e-6, info), overwrite=True)


def eeglab(values, data):
    """A dataset with an event a second."""
    names = [(f"E{c}",) for c in range(values.shape[1])]
    events = [("go", float(t)) for t in range(1, len(values), RATE)]
    return {
        "nbchan": float(values.shape[1]),
        "pnts": float(len(values)),
        "trials": 1.0,
        "srate": float(RATE),
        "data": data,
        "chanlocs": np.array(names, [("labels", object)]),
        "event": np.array(events, [("type", object), ("latency", object)]),
    }


def save_fdt(path, values):
    values.tofile(path.with_suffix(".fdt"))
    io.savemat(path, {"EEG": eeglab(values, path.with_suffix(".fdt").name)})


def save_set(path, values):
    io.savemat(path, {"EEG": eeglab(values, values.T)}, do_compression=True)


def save_hdf5(path, values):
    hdf5storage.savemat(path, {"data": values}, truncate_existing=True, store_python_metadata=False)


def save_sound(path, values):
    soundfile.write(path, values, RATE, "PCM_24" if path.suffix == ".flac" else "FLOAT")


def save_pcm(path, values):
    soundfile.write(path, values, RATE, "PCM_16")


def load_sound(path):
    return soundfile.read(path, dtype="float32")[0]


def save_table(path, values):
    pd.DataFrame(values).add_prefix("E").to_csv(path, index=False)


def formats(values):
    """Name, extension, values, peer, its writer, its reader, and whether unbraid writes it too."""
    sound = (values / np.abs(values).max() / 2).reshape(-1, AUDIO_CHANNELS, order="F").copy()
    part = values[: len(values) // 8].astype(float)
    return [
        ("EDF", "edf", values, "MNE", by_mne, with_mne, True),
        ("BDF", "bdf", values, "MNE", by_mne, with_mne, True),
        ("BrainVision", "vhdr", values, "MNE", by_mne, with_mne, True),
        ("EEGLAB with .fdt", "set", values, "MNE", save_fdt, with_mne, False),
        ("EEGLAB, compressed", "set", values, "MNE", save_set, with_mne, False),
        (
            "MAT 5",
            "mat",
            values,
            "SciPy",
            lambda p, x: io.savemat(p, {"data": x}),
            lambda p: io.loadmat(p)["data"],
            True,
        ),
        (
            "MAT 7.3",
            "mat",
            values,
            "hdf5storage",
            save_hdf5,
            lambda p: hdf5storage.loadmat(p)["data"],
            False,
        ),
        ("NPY", "npy", values, "NumPy", np.save, np.load, False),
        ("NPY of float64", "npy", values.astype(float), "NumPy", np.save, np.load, False),
        ("NPZ", "npz", values, "NumPy", np.savez, lambda p: np.load(p)["arr_0"], False),
        ("WAV", "wav", sound, "soundfile", save_sound, load_sound, True),
        ("WAV of 16 bits", "wav", sound, "soundfile", save_pcm, load_sound, False),
        ("FLAC", "flac", sound, "soundfile", save_sound, load_sound, True),
        ("CSV, 2 decimals", "csv", part.round(2), "pandas", save_table, pd.read_csv, True),
        ("CSV, 17 digits", "csv", part, "pandas", save_table, pd.read_csv, True),
    ]


def main():
    made = parser(__doc__)
    made.add_argument("--channels", type=int, default=64)
    made.add_argument("--samples", type=int, default=400_000)
    made.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = made.parse_args()
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    program = Program(options.program)
    sys.path.insert(0, str(program.path.parent / "python"))
    import unbraid

    noise = np.random.default_rng(options.seed).standard_normal((options.samples, options.channels))
    recording = signal.lfilter([5], [1, -0.95], noise, axis=0).astype(np.float32, order="C")

    clock = processor_time if options.cpu else time.perf_counter

    def seconds(call):
        for old in program.folder.glob("out.*"):
            old.unlink()
        start = clock()
        call()
        return clock() - start

    def compare(job, shape, peer, *calls):
        """The sides take turns, since the first to touch new memory can pay several times over."""
        cells = []
        for pair in (calls[:2], calls[2:]):
            ours, theirs = np.min([[seconds(call) for call in pair] for _ in range(ROUNDS)], axis=0)
            cells += f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}"
        print_row(job, f"{shape[1]} x {shape[0]:,}", peer, *cells)

    def time_format(name, extension, values, peer, save, load, written):
        given, out = (program.folder / f"{stem}.{extension}" for stem in ("given", "out"))
        array = out.with_suffix(".npy")
        save(given, values)
        # soundfile widens the values as it reads, sooner than NumPy would afterwards.
        load_doubles = (lambda path: soundfile.read(path)[0]) if peer == "soundfile" else load
        if options.only in f"Read {name}":
            compare(
                f"Read {name}",
                values.shape,
                peer,
                lambda: program.run("convert", given, "-o", array),
                lambda: np.save(array, load(given)),
                lambda: unbraid.read(given).data,
                lambda: np.asarray(load_doubles(given), float),
            )
        if written and options.only in f"Write {name}":
            program.store(values)
            rate = None if extension == "csv" else RATE
            given_rate = ("--rate", rate) if rate else ()
            compare(
                f"Write {name}",
                values.shape,
                peer,
                lambda: program.run("convert", program.input, *given_rate, "--round", "-o", out),
                lambda: save(out, np.load(program.input)),
                lambda: unbraid.write(out, values, rate=rate, round=True),
                lambda: save(out, values),
            )

    races = ("Program (s)", "Peer (s)", "Speed-up", "In Python (s)", "Peer (s)", "Speed-up")
    print_header("Job", "Channels x samples", "Peer", *races)
    for row in formats(recording):
        if any(options.only in f"{job} {row[0]}" for job in ("Read", "Write")):
            time_format(*row)


if __name__ == "__main__":
    main()
