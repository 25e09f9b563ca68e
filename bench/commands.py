"""Whole-process times of the commands around a fit, beside the same job in NumPy.

NumPy is timed inside this process, from file to file, so it pays nothing to start.
"""

import json

import numpy as np
from program import Program, parser, print_header, print_row, timed

SIZES = [(2, 1000), (32, 300_000), (256, 200_000)]


def numpy_apply(truth, output):
    model = json.loads((truth / "model.json").read_text())
    centred = np.load(truth / "mixture.npy") - model["mean"]
    np.save(output, centred @ np.transpose(model["unmixing"]))


def numpy_clean(truth, output):
    model = json.loads((truth / "model.json").read_text())
    channels = np.load(truth / "mixture.npy")
    removed = (channels - model["mean"]) @ np.array(model["unmixing"])[:1].T
    channels -= removed @ np.array(model["mixing"])[:, :1].T
    np.save(output, channels)


def rows(folder, channels, samples):
    """The name, arguments and NumPy peer of each command. The first makes the others' input."""
    truth, output = folder / "truth", folder / "output.npy"
    inputs = (truth / "model.json", truth / "mixture.npy")
    sizes = ("--sources", channels, "--samples", samples)
    return [
        ("simulate", ("simulate", "--preset", "switching", *sizes, "-o", truth), None),
        ("apply", ("apply", *inputs, "-o", output), numpy_apply),
        ("clean", ("clean", *inputs, "--remove", 0, "-o", output), numpy_clean),
        ("apply --states-out", ("apply", *inputs, "--states-out", output), None),
        ("score", ("score", truth, truth), None),
    ]


def main():
    options = parser(__doc__).parse_args()
    program = Program(options.program)
    truth, output = program.folder / "truth", program.folder / "output.npy"

    def milliseconds(call, *arguments):
        def afresh():
            output.unlink(missing_ok=True)
            call(*arguments)

        return f"{1000 * timed(afresh)[1]:.1f}"

    print_header("Command", "Channels x samples", "unbraid, ms", "NumPy, ms")
    print_row("--version", "", milliseconds(program.run, "--version"), "")
    for channels, samples in SIZES:
        size = f"{channels} x {samples:,}"
        for name, arguments, peer in rows(program.folder, channels, samples):
            if name == "simulate" or options.only in f"{name} {size}":
                theirs = milliseconds(peer, truth, output) if peer else ""
                print_row(name, size, milliseconds(program.run, *arguments), theirs)


if __name__ == "__main__":
    main()
