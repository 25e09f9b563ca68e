"""Times each method of the Python package beside the bare C call that it makes, and FastICA.

The C side has its structs filled in beforehand and no progress callback. Both sides run in one
process, in turns, and allocate their own results. It uses the package beside the program
(`make test-build`), or else the installed one.
"""

import sys
import time
from functools import partial

import numpy as np
from program import parser, print_header, print_row
from sklearn.decomposition import FastICA

# The name, channels and samples.
INPUTS = [("tiny", 3, 2_000), ("small", 8, 10_000), ("large", 32, 300_000)]


def calls(separator, values):
    """For each method, its C call and its Python call."""
    from unbraid import Separator
    from unbraid._data import Recording, buffer, pointer
    from unbraid._native import ffi, lib

    recording = Recording(values)
    model, none = separator.model_, ffi.NULL
    outputs = ffi.new("unbraid_outputs *"), ffi.new("unbraid_outputs *")
    remove = ffi.new("bool[]", model.n_sources)
    remove[0] = True
    made = ffi.new("unbraid_model **")

    def fit():
        assert lib.unbraid_fit(recording.data, none, made, none) == 0
        lib.unbraid_model_free(made[0])

    def transform():
        sources = recording.output(model.n_sources)
        outputs[0].sources = buffer(sources)
        assert lib.unbraid_apply(model._c, recording.data, none, outputs[0], none) == 0

    def clean():
        cleaned = recording.output(model.n_channels)
        assert lib.unbraid_clean(model._c, recording.data, remove, none, buffer(cleaned), none) == 0

    def decode():
        states = recording.output(model.n_sources, np.int16)
        outputs[1].states = pointer(states, "int16_t *")
        assert lib.unbraid_apply(model._c, recording.data, none, outputs[1], none) == 0

    return {
        "fit": (fit, lambda: Separator().fit(values)),
        "transform": (transform, lambda: separator.transform(values)),
        "clean": (clean, lambda: separator.clean(values, [0])),
        "decode": (decode, lambda: separator.decode(values)),
    }


def least_times(pair, clock, budget=4.0, fewest=5, most=300):
    rounds = []
    while len(rounds) < fewest or (len(rounds) < most and np.sum(rounds) < budget):
        rounds.append([])
        for call in pair:
            start = clock()
            call()
            rounds[-1].append(clock() - start)
    return np.min(rounds, axis=0)


def main():
    options = parser(__doc__)
    options.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    arguments = options.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    sys.path.insert(0, str(arguments.program.resolve().parent / "python"))
    from unbraid import Separator, preset

    print_header("Call", "Channels x samples", "C, ms", "Python, ms", "FastICA, ms")
    for size, channels, samples in INPUTS:
        truth = preset("switching", n_components=channels, random_state=arguments.seed)
        values = truth.sample(samples).mixture
        peer = FastICA(random_state=0).fit(values)
        theirs = {"fit": partial(peer.fit, values), "transform": partial(peer.transform, values)}
        for name, pair in calls(Separator().fit(values), values).items():
            if arguments.only in f"{name} {size}":
                # Apart, since NumPy's threads spin on after a call.
                times = [*least_times(pair, clock)]
                times += [*least_times([theirs[name]], clock)] if name in theirs else []
                cells = [f"{1000 * seconds:.2f}" for seconds in times]
                print_row(name, f"{channels} x {samples:,}", *cells)


if __name__ == "__main__":
    main()
