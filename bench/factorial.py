"""The factorial model's algorithms and its decoding, beside hmmlearn on the equivalent one chain.

unbraid is timed as a whole process, and hmmlearn inside this one. Fits run ten iterations from a
disturbed model. Decoding gives the posteriors and the Viterbi path, and in unbraid the sources too.
Totals are a week of minutes of appliances with three levels, split by the documented commands.
"""

import itertools
import json
import math
import subprocess
from functools import partial, reduce

import numpy as np
from hmmlearn.hmm import GaussianHMM
from program import Program, parser, print_header, print_row, timed

ALGORITHMS = ["em", "viterbi", "gibbs", "metropolis", "mean-field"]

# Channels, each source's states, and samples.
FITS = [
    (2, [4] * 2, 1000),
    (2, [4] * 2, 400_000),
    (4, [4] * 4, 20_000),
    (16, [3] * 12, 20_000),
    (64, [3] * 48, 20_000),
]
DECODINGS = [*FITS[:3], (1, [3] * 7, 10_000), (1, [3] * 10, 10_000), *FITS[3:]]
# Appliances, and the mean stay in minutes when off and when on.
TOTALS = [(5, 75, 75), (10, 75, 75), (15, 75, 75), (20, 75, 75), (10, 600, 30), (20, 600, 30)]
WEEK = 10_080
MOST_PEER_STATES = 256
MOST_EXACT_STATES = 100_000


def random_model(rng, channels, states):
    noise = rng.standard_normal((channels, channels))
    sources = [
        {
            "initial": np.full(count, 1 / count),
            "transitions": 0.8 * np.eye(count) + 0.2 * rng.dirichlet(np.ones(count), count),
            "means": 2 * rng.standard_normal(count),
            "variances": rng.uniform(0.1, 1, count),
        }
        for count in states
    ]
    return {
        "model": "factorial",
        "mean": np.zeros(channels),
        "mixing": rng.standard_normal((channels, len(states))),
        "noise_covariance": noise @ noise.T / channels + 0.1 * np.eye(channels),
        "sources": sources,
    }


def one_chain(model):
    def part(key):
        return [source[key] for source in model["sources"]]

    mixing = model["mixing"]
    means = np.array(list(itertools.product(*part("means")))) @ mixing.T
    variances = np.array(list(itertools.product(*part("variances"))))
    peer = GaussianHMM(
        len(means), "full", init_params="", n_iter=10, tol=-np.inf, implementation="scaling"
    )
    peer.n_features = len(mixing)
    peer.startprob_ = reduce(np.kron, part("initial"))
    peer.transmat_ = reduce(np.kron, part("transitions"))
    peer.means_ = means
    peer.covars_ = mixing * variances[:, None] @ mixing.T + model["noise_covariance"]
    return peer


def peer_fit(model, channels):
    one_chain(model).fit(channels)


def peer_decode(model, channels):
    peer = one_chain(model)
    peer.predict_proba(channels)
    peer.predict(channels)


def peak_megabytes(program, arguments):
    """Measured by GNU time: a child of this process would count this one's memory as its own."""
    command = ["time", "-f", "%M", program.path, *arguments]
    report = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return int(report.stderr.split()[-1]) / 1000


def measure(program, options, size, decoding):
    channels, states, samples = size
    joint = math.prod(states)
    name = f"{channels} x {samples:,}, {len(states)} sources of {states[0]} states"
    if options.only not in f"{'decode' if decoding else 'fit'} {name}":
        return
    rng = np.random.default_rng(options.seed)
    folder, init = program.folder, program.folder / "init.json"
    mixture = folder / "mixture.npy"
    model = random_model(rng, channels, states)
    init.write_text(json.dumps(model, default=np.ndarray.tolist))
    program.run("simulate", init, "--samples", samples, "-o", folder)
    if decoding:
        outputs = ["-o", "--states-out", "--posteriors-out"]
        files = [folder / f"output{i}.npy" for i in range(len(outputs))]
        command = ["apply", init, mixture, *itertools.chain(*zip(outputs, files, strict=True))]
    else:
        model["mixing"] = model["mixing"] + 0.1 * rng.standard_normal(model["mixing"].shape)
        init.write_text(json.dumps(model, default=np.ndarray.tolist))
        command = ["fit", mixture, "--init", init, "-o", folder / "fit.json"]
        command += ["--iterations", 10, "--tolerance", 0]
    theirs = None
    if joint <= MOST_PEER_STATES:
        _, theirs = timed(partial(peer_decode if decoding else peer_fit, model, np.load(mixture)))
    for algorithm in ["em", "mean-field"] if decoding else ALGORITHMS:
        if algorithm != "em" or joint <= MOST_EXACT_STATES:
            arguments = [*command, "--algorithm", algorithm]
            _, ours = timed(partial(program.run, *arguments))
            beside = (f"{theirs:.3f}", f"{theirs / ours:.0f}") if theirs else ("", "")
            memory = f"{peak_megabytes(program, arguments):.0f}"
            print_row(name, f"{joint:.6g}", algorithm, f"{ours:.3f}", memory, *beside)


def meter(rng, levels, off, on):
    watts, state = [], 0
    while len(watts) < WEEK:
        watts += [levels[state]] * rng.geometric(1 / (on if state else off))
        state = (state + rng.integers(1, 3)) % 3
    return watts[:WEEK] + rng.normal(0, 2, WEEK)


def split_total(program, options, count, off, on):
    name = f"total of {count}, off for {off} and on for {on}"
    if options.only not in name:
        return
    rng = np.random.default_rng(options.seed)
    folder, readings = program.folder, program.folder / "readings.npy"
    levels = [[0, low, low * rng.uniform(1.5, 3)] for low in np.geomspace(30, 1500, count)]
    parts = [folder / f"part{i}.json" for i in range(count)]
    for part, own in zip(parts, levels, strict=True):
        np.save(readings, meter(rng, own, off, on))
        program.run("fit", readings, "--model", "factorial", "--sources", 1, "-o", part)
    program.run("combine", *parts, "-o", folder / "home.json")
    truth = np.column_stack([meter(rng, own, off, on) for own in levels])
    np.save(readings, truth.sum(1))
    command = ["separate", readings, "--init", folder / "home.json", "-o", folder / "split"]
    printed, seconds = timed(
        partial(program.run, *command, "--fix", "mixing,sources,mean", "--json")
    )
    wrong = abs(np.load(folder / "split/sources.npy")[:, :count] - truth).sum()
    warned = "yes" if json.loads(printed).get("warnings") else "no"
    print_row(name, f"{1 - wrong / 2 / truth.sum():.3f}", f"{seconds:.2f}", warned)


def main():
    options = parser(__doc__).parse_args()
    program = Program(options.program)
    for title, sizes in [("Ten iterations", FITS), ("Decoding", DECODINGS)]:
        print()
        print_header(title, "Joint states", "Algorithm", "Seconds", "MB", "hmmlearn", "Speed-up")
        for size in sizes:
            measure(program, options, size, sizes is DECODINGS)
    print()
    print_header("Splitting", "Energy assigned rightly", "Seconds", "Warned")
    for total in TOTALS:
        split_total(program, options, *total)


if __name__ == "__main__":
    main()
