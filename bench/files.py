"""Reading and writing each format, beside the library that its users would call.

Each side converts the file to NPY, or NPY to the file: unbraid as a whole process, the peer with
its imports done. The last column is the peer's own call, without the NPY file.
"""

import resource
import time

import hdf5storage
import mne
import numpy as np
import pandas as pd
import soundfile
from program import Program, parser, print_header, print_row, timed
from scipy import io, signal

RATE = 1000
AUDIO_CHANNELS = 8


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
        ("NPZ", "npz", values, "NumPy", np.savez, lambda p: np.load(p)["arr_0"], False),
        ("WAV", "wav", sound, "soundfile", save_sound, load_sound, True),
        ("FLAC", "flac", sound, "soundfile", save_sound, load_sound, True),
        ("CSV, 2 decimals", "csv", part.round(2), "pandas", save_table, pd.read_csv, True),
        ("CSV, 17 digits", "csv", part, "pandas", save_table, pd.read_csv, True),
    ]


def processor_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def main():
    made = parser(__doc__)
    made.add_argument("--channels", type=int, default=64)
    made.add_argument("--samples", type=int, default=400_000)
    made.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = made.parse_args()
    mne.set_log_level("error")
    program = Program(options.program)
    noise = np.random.default_rng(options.seed).standard_normal((options.samples, options.channels))
    recording = signal.lfilter([5], [1, -0.95], noise, axis=0).astype(np.float32, order="C")

    def seconds(call, *arguments):
        def once():
            for old in program.folder.glob("out.*"):
                old.unlink()
            clock = processor_time if options.cpu else time.perf_counter
            start = clock()
            call(*arguments)
            times.append(clock() - start)

        times = []
        timed(once, budget=1.5, most=3)
        return min(times)

    def compare(job, shape, peer, ours, theirs, alone):
        size, speed_up = f"{shape[1]} x {shape[0]:,}", f"{theirs / ours:.1f}"
        print_row(job, size, f"{ours:.3f}", peer, f"{theirs:.3f}", speed_up, f"{alone:.3f}")

    def time_format(name, extension, values, peer, save, load, written):
        given, out = (program.folder / f"{stem}.{extension}" for stem in ("given", "out"))
        array = out.with_suffix(".npy")
        save(given, values)
        ours = seconds(program.run, "convert", given, "-o", array)
        theirs = seconds(lambda: np.save(array, load(given)))
        compare(f"Read {name}", values.shape, peer, ours, theirs, seconds(load, given))
        if written:
            program.store(values)
            rate = () if extension == "csv" else ("--rate", RATE)
            ours = seconds(program.run, "convert", program.input, *rate, "--round", "-o", out)
            theirs = seconds(lambda: save(out, np.load(program.input)))
            compare(f"Write {name}", values.shape, peer, ours, theirs, seconds(save, out, values))

    print_header(
        "Job", "Channels x samples", "unbraid (s)", "Peer", "Peer (s)", "Speed-up", "Its call (s)"
    )
    for row in formats(recording):
        if options.only in row[0]:
            time_format(*row)


if __name__ == "__main__":
    main()
