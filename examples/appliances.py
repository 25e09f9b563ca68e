"""Learns each appliance from its own meter, then splits a household's total among them.

The meters are simulated, a sample a minute, unless --house names a folder with learn.csv and
split.csv: watts, with a column for each appliance, and `main` for the total. Prints the commands,
and how well each share of the later total is recovered. Needs NumPy and Matplotlib.
"""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from running import parser, runner

# The watts and mean minutes of each phase of a cycle.
METERED = {
    "fridge": [(0, 35), (120, 20)],
    "kettle": [(0, 150), (2000, 4)],
    "washer": [(0, 400), (1500, 15), (300, 40)],
}
UNMETERED = [(60, 200), (260, 90)]
SHOWN_MINUTES = 1440


def meter(rng, phases, minutes):
    watts = []
    while len(watts) < minutes:
        for level, duration in phases:
            watts += [level] * rng.geometric(1 / duration)
    return np.array(watts[:minutes]) * rng.normal(1, 0.02, minutes) + rng.normal(0, 1, minutes)


def simulated(rng, minutes):
    """The appliances' own meters, their shares of a later total, and that total."""
    learnt = {name: meter(rng, phases, minutes) for name, phases in METERED.items()}
    truth = {name: meter(rng, phases, minutes) for name, phases in METERED.items()}
    return learnt, truth, sum(truth.values()) + meter(rng, UNMETERED, minutes)


def recorded(house):
    """The same from a house's files, less the appliances that are never on."""
    learn, split = (
        np.genfromtxt(house / f"{name}.csv", delimiter=",", names=True)
        for name in ("learn", "split")
    )
    names = [name for name in learn.dtype.names if name != "main" and learn[name].std() > 5]
    return {n: learn[n] for n in names}, {n: split[n] for n in names}, split["main"]


def plot(total, truth, estimates, path):
    figure = Figure(figsize=(11, 7), layout="constrained")
    first, *others = figure.subplots(1 + len(truth), sharex=True)
    first.plot(total[:SHOWN_MINUTES], color="black", linewidth=1)
    first.set_ylabel("total (W)")
    for axes, (name, watts), estimate in zip(others, truth.items(), estimates, strict=True):
        axes.plot(watts[:SHOWN_MINUTES], color="grey", linewidth=3, alpha=0.5, label="true")
        axes.plot(estimate[:SHOWN_MINUTES], linewidth=1, label="recovered")
        axes.set_ylabel(name)
    others[0].legend(loc="upper right")
    others[-1].set_xlabel("minute")
    figure.savefig(path, dpi=80)


def main():
    arguments = parser(__doc__, "appliances")
    arguments.add_argument("--days", type=int, default=14, help="of each recording")
    arguments.add_argument("--house", type=Path, help="a folder of real readings")
    options = arguments.parse_args()
    rng = np.random.default_rng(options.seed)
    run, folder = runner(options), options.output
    learnt, truth, total = (
        recorded(options.house) if options.house else simulated(rng, 1440 * options.days)
    )

    def save(name, watts):
        np.savetxt(folder / f"{name}.csv", watts, "%.1f", header="watts", comments="")

    for name, watts in {**learnt, "total": total}.items():
        save(name, watts)
    minutes = "--rate 0.0166667"
    for line in [
        *(f"fit {name}.csv --model factorial --sources 1 -o {name}.json" for name in learnt),
        f"combine {' '.join(f'{name}.json' for name in learnt)} -o home.json",
        f"separate total.csv {minutes} --init home.json --fix mixing,sources,mean -o split",
    ]:
        print("unbraid", line)
        printed = run(f"{line} --json")
    truth["the rest"] = total - sum(truth.values())
    estimates = np.loadtxt(folder / "split/sources.csv", delimiter=",", skiprows=1).T[
        1:
    ]  # time first
    print("\n| Source | True kWh | Recovered kWh | Mean error (W) | At least | At most |")
    print("|---|---|---|---|---|---|")
    shares = json.loads(printed)["split"]["sources"]
    for (name, watts), estimate, share in zip(truth.items(), estimates, shares, strict=True):
        energy, least, most = (share[key] / 1000 for key in ("energy", "least", "most"))
        cells = watts.sum() / 60_000, energy, np.abs(estimate - watts).mean(), least, most
        print("|", name, *(f"| {cell:.1f}" for cell in cells), "|")
    plot(total, truth, estimates, folder / "appliances.png")
    print(f"\nThe plot is in {folder / 'appliances.png'}")


if __name__ == "__main__":
    main()
