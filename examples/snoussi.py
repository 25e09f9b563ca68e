"""Reproduces the experiment of Snoussi and Mohammad-Djafari (2001), over many draws.

Prints the median Moreau-Macchi index and SDR of each algorithm and the cost of an iteration, and
plots the first draw as the paper does. Needs NumPy and Matplotlib.
"""

import json

import numpy as np
from matplotlib.figure import Figure
from running import cpu_seconds, parser, runner

ALGORITHMS = {"em": "EM", "viterbi": "Viterbi-EM", "gibbs": "Gibbs-EM", "metropolis": "Metropolis"}
PUBLISHED = {"em": "-31", "viterbi": "-24"}
KNOWN = "--init start.json --fix sources,mean"
BLIND = "--model factorial --sources 2 --states 4"
SHOWN_SAMPLES = 50


class Experiment:
    def __init__(self, options):
        self.run, self.folder = runner(options), options.output

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def draw(self, seed, samples=1000):
        """Also writes start.json: the true chains, with the identity for a mixing."""
        self.run(f"simulate --preset snoussi --seed {seed} --samples {samples} -o truth")
        truth = self.read("truth/model.json")
        start = {key: truth[key] for key in ("model", "mean", "noise_covariance", "sources")}
        start["mixing"] = np.eye(2).tolist()
        (self.folder / "start.json").write_text(json.dumps(start))

    def fit(self, algorithm, options):
        self.run(f"fit truth/mixture.npy -o model.json --algorithm {algorithm} {options}")

    def score(self):
        score = json.loads(self.run("score truth model.json --json"))["score"]
        return score["index"], score["sdr"]

    def course(self, algorithm, iterations):
        """The mixing entries and the index after each number of iterations."""
        entries, indices = [], []
        for count in range(iterations + 1):
            self.fit(algorithm, f"{KNOWN} --iterations {count} --tolerance 0")
            entries.append(np.ravel(self.read("model.json")["mixing"]))
            indices.append(self.score()[0])
        return entries, indices

    def iteration_cost(self, algorithm, iterations):
        """CPU seconds, from two runs that differ only in their number of iterations."""
        seconds = []
        for count in (1, 1 + iterations):
            before = cpu_seconds()
            self.fit(algorithm, f"{KNOWN} --iterations {count} --tolerance 0 --threads 1")
            seconds.append(cpu_seconds() - before)
        return (seconds[1] - seconds[0]) / iterations


def plot(experiment, iterations):
    figure = Figure(figsize=(13, 8), layout="constrained")
    truth = np.ravel(experiment.read("truth/model.json")["mixing"])
    sources = np.load(experiment.folder / "truth/sources.npy")[:SHOWN_SAMPLES]
    for algorithm, row in zip(list(ALGORITHMS)[:3], figure.subplots(3, 4), strict=True):
        entries, indices = experiment.course(algorithm, iterations)
        row[0].plot(entries, label=["$a_{11}$", "$a_{12}$", "$a_{21}$", "$a_{22}$"])
        row[0].hlines(truth, 0, iterations, colors="grey", linestyles="dotted")
        row[0].set(title=f"{ALGORITHMS[algorithm]}: mixing", xlabel="iteration")
        row[1].plot(indices)
        row[1].set(title="index (dB)", xlabel="iteration")
        experiment.run("apply model.json truth/mixture.npy -o sources.npy")
        recovered = np.load(experiment.folder / "sources.npy")[:SHOWN_SAMPLES]
        for j, axes in enumerate(row[2:]):
            axes.plot(sources[:, j], color="grey", linewidth=3, alpha=0.5, label="true")
            axes.plot(recovered[:, j], linewidth=1, label="recovered")
            axes.set(title=f"source {j + 1}", xlabel="sample")
    figure.axes[0].legend(ncols=2, loc="center right", bbox_to_anchor=(1, 0.35))
    figure.axes[2].legend()
    figure.savefig(experiment.folder / "snoussi.png", dpi=80)


def main():
    arguments = parser(__doc__, "snoussi")
    arguments.add_argument("--draws", type=int, default=101)
    arguments.add_argument("--iterations", type=int, default=40, help="those that are plotted")
    arguments.add_argument("--timed-samples", type=int, default=200_000)
    options = arguments.parse_args()
    experiment = Experiment(options)
    scores = {algorithm: [] for algorithm in ALGORITHMS}
    for seed in range(options.seed, options.seed + options.draws):
        experiment.draw(seed)
        for algorithm, rows in scores.items():
            experiment.fit(algorithm, KNOWN)
            known = experiment.score()
            experiment.fit(algorithm, BLIND)
            rows.append([*known, *experiment.score()])
    experiment.draw(options.seed, options.timed_samples)
    costs = {algorithm: experiment.iteration_cost(algorithm, 10) for algorithm in ALGORITHMS}
    print(
        "| Algorithm | Paper's index | Index, chains given | SDR, chains given "
        "| Index, blind | SDR, blind | EM's cost over this |"
    )
    print("|---" * 7 + "|")
    for algorithm, name in ALGORITHMS.items():
        figures = [*np.median(scores[algorithm], axis=0), costs["em"] / costs[algorithm]]
        cells = [name, PUBLISHED.get(algorithm, "none"), *(f"{value:.1f}" for value in figures)]
        print("| " + " | ".join(cells) + " |")
    experiment.draw(options.seed)
    plot(experiment, options.iterations)
    print(f"\nThe plots are in {options.output / 'snoussi.png'}")


if __name__ == "__main__":
    main()
