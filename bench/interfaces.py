"""Times each kind of job through C, Python and the program, on a short and a long recording.

C is the time that Python's call spends inside the library. The program is a whole process, from
NPY to NPY. Growth is C's time for each sample of the long recording, over that of the short one.
Choose rows with --only: cyclic, convolutive, meters, states or EEG.
"""

import cProfile
import pstats
import sys
import time
import warnings

import hearts
import numpy as np
from program import ROOT, Program, parser, print_header, print_row, processor_time, timed

SHORT, LONG = 1, 10


def stored(program, separator):
    separator.save(program.model)
    return program.model, program.input


def cyclic(unbraid, program, scale, seed):
    X = hearts.pregnancy(seed, seconds=30 * scale)[0].values
    fit = unbraid.Separator(model="cyclic", rate=1000).fit
    yield "fit", X, lambda: fit(X), ("fit", program.input, "--model", "cyclic", "--rate", 1000)
    found = fit(X)
    inputs = *stored(program, found), "--rate", 1000
    yield "apply", X, lambda: found.transform(X), ("apply", *inputs)
    yield "clean", X, lambda: found.clean(X, [0]), ("clean", *inputs, "--remove", 0)
    yield "report", X, lambda: found.report(X), ("report", *inputs)


def convolutive(unbraid, program, scale, seed):
    X = unbraid.preset("room", random_state=seed).sample(64_000 * scale).mixture
    fit = unbraid.Separator(model="convolutive", rate=16_000).fit
    options = "--model", "convolutive", "--rate", 16_000
    yield "fit", X, lambda: fit(X), ("fit", program.input, *options)
    found = fit(X)
    inputs = *stored(program, found), "--rate", 16_000
    yield "apply", X, lambda: found.transform(X), ("apply", *inputs)
    yield "report", X, lambda: found.report(X), ("report", *inputs)


def meters(unbraid, program, scale, seed):
    """Four appliances that are mostly off, with a reading a minute."""
    rng = np.random.default_rng(seed)

    def meter(watts, minutes):
        stays = rng.geometric(np.resize([1 / 90, 1 / 15], minutes // 20))
        levels = np.resize([0.0, watts], len(stays))
        return (np.repeat(levels, stays)[:minutes] + rng.normal(0, 2, minutes))[:, None]

    powers, minutes = (60, 200, 700, 2000), 5000 * scale
    X = meter(powers[0], minutes)
    one = unbraid.Separator(1, "factorial")
    yield (
        "fit one",
        X,
        lambda: one.fit(X),
        ("fit", program.input, "--model=factorial", "--sources=1"),
    )
    parts = [one.fit(meter(watts, 5000)).model_ for watts in powers]
    home = program.folder / "home.json"
    unbraid.combine(parts, residual=True).save(home)
    total = sum(meter(watts, minutes) for watts in powers)
    fit = unbraid.Separator(init=home, fix="mixing,sources,mean").fit
    options = "--init", home, "--fix", "mixing,sources,mean"
    yield "fit a total", total, lambda: fit(total), ("fit", program.input, *options)
    found = fit(total)
    yield "split", total, lambda: found.transform(total), ("apply", *stored(program, found))


def states(unbraid, program, scale, seed):
    for kind, preset in (("independent", "switching"), ("coupled", "correlated")):
        truth = unbraid.preset(preset, n_components=8, random_state=seed)
        X = truth.sample(100_000 * scale).mixture
        inputs = "apply", *stored(program, truth)
        yield f"{kind} path", X, lambda t=truth, X=X: t.decode(X), (*inputs, "--states-out")
        posteriors = *inputs, "--posteriors-out"
        yield f"{kind} posteriors", X, lambda t=truth, X=X: t.posteriors(X), posteriors


def eeg(unbraid, program, scale, seed):
    from simulated_head import simulate

    heads = [simulate(seed + i, seconds=60) for i in range(2 * scale)]
    sources = np.vstack([head.artefacts + head.brain for head in heads])
    X = sources @ heads[0].mixing.T
    found = unbraid.load(heads[0].model())
    inputs = *stored(program, found), "--rate", heads[0].rate
    eyes = "clean", *inputs, "--remove", "eyes"
    yield "label and clean", X, lambda: found.clean(X, "eyes"), eyes
    active = *eyes, "--when", "active"
    yield "the same where active", X, lambda: found.clean(X, "eyes", when="active"), active
    yield "report", X, lambda: found.report(X), ("report", *inputs)


JOBS = {
    "cyclic": cyclic,
    "convolutive": convolutive,
    "meters": meters,
    "states": states,
    "EEG": eeg,
}
OUTPUTS = {"fit": "out.json", "report": "out.html"}


def in_python_and_c(call, clock):
    """From one call, so the profiler's own cost counts against Python."""
    profile = cProfile.Profile(clock)
    start = clock()
    profile.runcall(call)
    python = clock() - start
    calls = pstats.Stats(profile).stats
    return python, sum(times[2] for key, times in calls.items() if "_native.unbraid_" in key[2])


def in_program(program, arguments, clock):
    output = program.folder / OUTPUTS.get(arguments[0], "out.npy")
    output.unlink(missing_ok=True)
    option = () if str(arguments[-1]).endswith("-out") else ("-o",)
    start = clock()
    program.run(*arguments, *option, output)
    return clock() - start


def measure(program, call, arguments, clock):
    """The least times in C, Python and the program."""
    rounds = []

    def once():
        python, c = in_python_and_c(call, clock)
        rounds.append((c, python, in_program(program, arguments, clock)))

    timed(once, budget=1.0)
    return np.min(rounds, axis=0)


def main():
    made = parser(__doc__)
    made.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = made.parse_args()
    warnings.simplefilter("ignore")
    program = Program(options.program)
    sys.path[:0] = str(program.path.parent / "python"), str(ROOT / "tests")
    import unbraid

    clock = processor_time if options.cpu else time.perf_counter
    print_header("Job", "Channels x samples", "C, ms", "Python, ms", "Program, ms", "Growth")
    for family in (name for name in JOBS if options.only in name):
        short = {}
        for scale in (SHORT, LONG):
            for name, X, call, arguments in JOBS[family](unbraid, program, scale, options.seed):
                program.store(X)
                times = measure(program, call, arguments, clock)
                growth = times[0] / len(X) / short.setdefault(name, times[0] / len(X))
                cells = (f"{1000 * seconds:.1f}" for seconds in times)
                size = f"{X.shape[1]} x {len(X):,}"
                print_row(f"{family}: {name}", size, *cells, f"{growth:.2f}" * (scale == LONG))


if __name__ == "__main__":
    main()
