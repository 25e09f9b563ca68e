"""Learns each appliance from its own meter, then splits a household's total among them.

The meters are simulated, a sample a minute. Prints the commands, and how well each share of a
later total is recovered. Needs NumPy and Matplotlib.
"""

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
    options = arguments.parse_args()
    rng = np.random.default_rng(options.seed)
    run, folder, minutes = runner(options), options.output, 1440 * options.days

    def save(name, watts):
        np.savetxt(folder / f"{name}.csv", watts, "%.1f", header="watts", comments="")

    for name, phases in METERED.items():
        save(name, meter(rng, phases, minutes))
    cycles = {**METERED, "the rest": UNMETERED}
    truth = {name: meter(rng, phases, minutes) for name, phases in cycles.items()}
    total = sum(truth.values())
    save("total", total)
    for line in [
        *(f"fit {name}.csv --model factorial --sources 1 -o {name}.json" for name in METERED),
        f"combine {' '.join(f'{name}.json' for name in METERED)} -o home.json",
        "separate total.csv --init home.json --fix mixing,sources,mean -o split",
    ]:
        print("unbraid", line)
        run(line)
    estimates = np.loadtxt(folder / "split/sources.csv", delimiter=",", skiprows=1).T
    print("\n| Source | True kWh | Recovered kWh | Mean error (W) |\n|---|---|---|---|")
    for (name, watts), estimate in zip(truth.items(), estimates, strict=True):
        energies = f"{watts.sum() / 60_000:.1f} | {estimate.sum() / 60_000:.1f}"
        print(f"| {name} | {energies} | {np.abs(estimate - watts).mean():.1f} |")
    plot(total, truth, estimates, folder / "appliances.png")
    print(f"\nThe plot is in {folder / 'appliances.png'}")


if __name__ == "__main__":
    main()
