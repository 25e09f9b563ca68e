"""The coupled model beside FastICA, SOBI and Pham's method, and the cost of its pass."""

import json
import resource
import time
import warnings

import numpy as np
import peers
from program import Program, parser, print_header, print_row
from scenarios import Mixture
from threadpoolctl import threadpool_limits

CLAIMS = ("same-spectrum", "common-envelope", "correlated")
SNRS = (None, 40, 30, 20, 15, 10, 5)
RIVALS = {"FastICA": peers.fastica, "SOBI": peers.sobi, "Pham": peers.pham}
FITS = {"`--model coupled`": ("--model", "coupled"), "no options": ()}


def simulate(program, preset, seed, *options):
    """A draw of a preset, and the model that made it."""
    folder = program.folder / "draw"
    program.run("simulate", "--preset", preset, "--seed", seed, "-o", folder, *options)
    model = json.loads((folder / "model.json").read_text())
    sources = np.load(folder / "sources.npy")
    mixing = np.array(model["mixing"]) * sources.std(axis=0)
    return Mixture(np.load(folder / "mixture.npy"), mixing, sources), model


def optimism(mixtures, models):
    """By how many dB the mean interference exceeds the predicted one."""
    pairs = zip(mixtures, models, strict=True)
    found = [mixture.source_sirs(np.array(model["unmixing"])) for mixture, model in pairs]
    predicted = [model["fit"]["predicted_sir"] for model in models]
    found, predicted = (
        np.mean(10 ** (-np.array(sirs) / 10), axis=1) for sirs in (found, predicted)
    )
    return 10 * np.log10(np.mean(found / predicted))


def separation(program, preset, seeds):
    print(f"\n`{preset}`: median SIR in dB over {len(seeds)} draws\n")
    print_header("SNR", *FITS, "uncorrected", *RIVALS, "prediction error")
    for snr in SNRS:
        noise = () if snr is None else ("--snr", snr)
        mixtures = [simulate(program, preset, seed, *noise)[0] for seed in seeds]
        options = [*FITS.values(), ("--model", "coupled", "--noise-correction", "off")]
        fits = [[program.fit(mixture.channels, *own) for mixture in mixtures] for own in options]
        columns = [[np.array(model["unmixing"]) for model in models] for models in fits]
        columns += [[rival(mixture.channels) for mixture in mixtures] for rival in RIVALS.values()]
        medians = [np.median(list(map(Mixture.sir, mixtures, column))) for column in columns]
        print_row(
            "clean" if snr is None else f"{snr} dB",
            *(f"{median:.1f}" for median in medians),
            f"{optimism(mixtures, fits[0]):+.1f}",
        )


def processor_seconds(program, *options):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    program.run("fit", program.input, "-o", program.model, *options)
    return used() - before


def product_seconds(sources, samples, block=1008):
    """One sources x sources product with all samples, in single precision and in cache."""
    matrix, rows = np.ones((sources, sources), "f4"), np.ones((sources, block), "f4")
    result = np.empty_like(rows)
    with threadpool_limits(1):
        start = time.process_time()
        for _ in range(samples // block):
            np.matmul(matrix, rows, out=result)
        return time.process_time() - start


def cost(program, seed, sources=64, samples=1_000_000, extra=8):
    print(f"\n{sources} sources x {samples:,} samples; a pass and its products on one thread\n")
    print_header("preset", "whole fit", "SIR", "pass", "its matrix products", "ratio")
    product = product_seconds(sources, samples)
    for preset in CLAIMS[1:]:
        mixture, truth = simulate(program, preset, seed, "--sources", sources, "--samples", samples)
        model = program.fit(mixture.channels.astype("f4"), "--model", "coupled")
        whole = program.seconds
        start = program.folder / "start.json"
        start.write_text(json.dumps(model))
        again = ("--init", start, "--threads", 1, "--tolerance", 0, "--noise-correction", "off")
        short, long = (
            processor_seconds(program, *again, "--iterations", count) for count in (1, 1 + extra)
        )
        one_pass = (long - short) / extra
        # Unmixing and its gradient; under the full form, per state, whitening, the scores, and
        # half a product for the covariance.
        count = 2 + (2.5 * len(model["covariances"]) if truth["innovations"] == "full" else 0)
        print_row(
            preset,
            f"{whole:.1f} s",
            f"{mixture.sir(np.array(model['unmixing'])):.1f} dB",
            f"{one_pass:.2f} s",
            f"{count * product:.2f} s",
            f"{one_pass / (count * product):.1f}",
        )


def main():
    command_line = parser(__doc__)
    command_line.add_argument("--draws", type=int, default=15)
    options = command_line.parse_args()
    warnings.simplefilter("ignore")
    program = Program(options.program)
    for preset in CLAIMS:
        if options.only in preset:
            separation(program, preset, range(options.seed, options.seed + options.draws))
    if options.only in "cost":
        cost(program, options.seed)


if __name__ == "__main__":
    main()
