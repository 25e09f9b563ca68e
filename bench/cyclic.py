"""The cyclic model: real foetal beats, simulated troubles, a single channel, and time.

With --data, `foetal/` holds records of the PhysioNet/CinC Challenge 2013 and their .fqrs files.
FastICA is given every help: a band-pass, and the reference to pick its best output and sign.
Times are of the CPU, on one thread. A child's peak memory counts as no less than this script's.
"""

import os
import resource
import sys
import time
import warnings

import numpy as np
import pandas as pd
import wfdb
from hearts import SCENARIOS, decibels, f1, pregnancy, single_channel
from program import Program, parser, print_header, print_row
from scipy.signal import butter, find_peaks, sosfiltfilt
from sklearn.decomposition import FastICA
from threadpoolctl import threadpool_limits


def cpu_seconds(call, runs=3):
    """The least, of this process and its children."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(runs):
        start = now()
        call()
        times.append(now() - start)
    return min(times)


def separate(program, *recording):
    program.run("separate", *recording, "--model", "cyclic", "-o", program.folder / "out")
    table = pd.read_csv(program.folder / "out" / "beats.csv")
    return [beats["time"].to_numpy() for _, beats in table.groupby("source")]


def separate_scene(program, scene):
    program.store(scene.values)
    return separate(program, program.input, "--rate", scene.rate)


def cleaned(program, scene, *options):
    output = program.folder / "cleaned.npy"
    model = program.folder / "out" / "model.json"
    program.run("clean", model, program.input, "--rate", scene.rate, *options, "-o", output)
    return np.load(output)


def fastica_beats(values, rate):
    band = butter(2, [10, 90], "band", fs=rate, output="sos")
    sources = FastICA(random_state=0).fit_transform(
        sosfiltfilt(band, np.nan_to_num(values), axis=0)
    )
    return [
        find_peaks(source, height=np.quantile(source, 0.95), distance=0.3 * rate)[0] / rate
        for source in [*sources.T, *-sources.T]
    ]


def records(program, options):
    headers = sorted((options.data / "foetal").glob("*.hea")) if options.data else []
    if not headers:
        print("1 table skipped: give --data")
        return
    scores = []
    for header in headers:
        name = str(header.with_suffix(""))
        record = wfdb.rdrecord(name)
        truth = wfdb.rdann(name, "fqrs").sample / record.fs
        fastest = min(separate(program, header), key=lambda beats: np.median(np.diff(beats)))
        peer = max(f1(beats, truth) for beats in fastica_beats(record.p_signal, record.fs))
        scores.append((f1(fastest, truth), peer))
    print_header(f"F1 on {len(headers)} records", "Mean", "Worst")
    for name, own in zip(["unbraid", "FastICA"], np.transpose(scores), strict=True):
        print_row(name, f"{own.mean():.4f}", f"{own.min():.3f}")


def scenarios(program, options):
    print_header("Scenario", "Right number of hearts", "Mean F1", "Worst F1")
    for name, make in SCENARIOS.items():
        right, scores = 0, []
        for seed in range(options.seed, options.seed + options.draws):
            scene, hearts = make(seed)
            found = separate_scene(program, scene)
            right += len(found) == len(hearts)
            scores.append(min(max(f1(beats, h.beats) for beats in found) for h in hearts))
        print_row(name, f"{right} of {len(scores)}", f"{np.mean(scores):.3f}", f"{min(scores):.3f}")


def waveforms(program, options):
    print_header("Wanted", "Before", "After")
    seeds = range(options.seed, options.seed + options.draws)
    for kind in "foetus", "muscle", "brain":
        ratios = []
        for seed in seeds:
            if kind == "foetus":
                scene, (_, foetus) = pregnancy(seed)
                wanted, choice = foetus.waveform, ("--keep", 1)
            else:
                scene, _, wanted = single_channel(seed, kind)
                choice = "--remove", "heart"
            separate_scene(program, scene)
            results = scene.values, cleaned(program, scene, *choice)
            ratios.append([decibels(wanted, result - wanted) for result in results])
        print_row(kind, *(f"{ratio:.1f} dB" for ratio in np.mean(ratios, axis=0)))


def times(program, options):
    sys.path.insert(0, str(program.path.parent / "python"))
    from unbraid import Separator

    minute = pregnancy(options.seed)[0].values
    program.store(minute)
    reading = program.input, "--rate", 1000
    fit = "fit", *reading, "--model", "cyclic", "-o", program.model, "--json"
    calls = {
        "`separate`, with the report": lambda: separate(program, *reading),
        "`fit`": lambda: program.run(*fit),
        "Python's `fit` and `beats`": lambda: (
            Separator(model="cyclic", rate=1000).fit(minute).beats(minute)
        ),
        "FastICA and peak picking": lambda: fastica_beats(minute, 1000),
    }
    print_header("A minute of four leads", "Seconds")
    for name, call in calls.items():
        print_row(name, f"{cpu_seconds(call):.3f}")
    print_header("Minutes", "Seconds of `separate`", "Peak memory")
    for minutes in options.minutes:
        with program.input.with_suffix(".dat").open("wb") as samples:
            for _ in range(minutes):
                np.round(1000 * minute).astype("<i2").tofile(samples)
        header = program.input.with_suffix(".hea")
        header.write_text("input 4 1000\n" + "input.dat 16 1000\n" * 4)
        command = [program.path, "separate", header, "--model", "cyclic", "-q", "-o"]
        child = os.posix_spawn(program.path, [*command, program.folder / "out"], os.environ)
        usage = os.wait4(child, 0)[2]
        seconds = usage.ru_utime + usage.ru_stime
        print_row(minutes, f"{seconds:.1f}", f"{usage.ru_maxrss / 1024:.0f} MB")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=5)
    arguments.add_argument("--minutes", type=int, nargs="*", default=[15, 120, 1440])
    options = arguments.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for table in records, scenarios, waveforms, times:
            if options.only in table.__name__:
                table(Program(options.program), options)
                print()


if __name__ == "__main__":
    main()
