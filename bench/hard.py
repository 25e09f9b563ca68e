"""How often the default goes badly wrong on awkward mixtures, and whether it then says so.

A loss is a mean SIR under 25 dB, and 6 dB behind FastICA on the samples or on their differences.
A false promise is a source under 10 dB that is predicted over 20.
"""

import json
import warnings
import zlib

import numpy as np
import peers
import scenarios
from program import Program, parser, print_header, print_row
from scipy.optimize import linear_sum_assignment
from scipy.signal import butter, lfilter, sawtooth, sosfiltfilt, square

GOOD, BEHIND, MIXED, PROMISED = 25, 6, 10, 20  # dB
ORDINARY = ["laplace", "uniform", "switching AR", "exponential", "bursts"]


def prices(rng, t):
    return np.cumsum(rng.standard_t(4, t) * np.exp(lfilter([0.1], [1, -0.97], rng.normal(size=t))))


def shot_noise(rng, t):
    arrivals = rng.exponential(size=t) * (rng.random(t) < rng.uniform(0.005, 0.05))
    return lfilter([1], [1, -rng.uniform(0.8, 0.98)], arrivals)


def plucked_notes(rng, t):
    onsets = np.maximum.accumulate(np.arange(t) * (rng.random(t) < 1 / 400))
    age = np.arange(t) - onsets
    pitch = 0.1 * 2 ** (rng.integers(24, size=t)[onsets] / 12)
    return np.exp(-age / 150) * (np.sin(pitch * age) + 0.4 * np.sin(2 * pitch * age))


def radio(rng, t):
    phases = np.repeat(rng.integers(4, size=t), rng.integers(6, 30))[:t] * np.pi / 2
    return np.cos(rng.uniform(0.5, 1.2) * np.arange(t) + phases)


def thermostat(rng, t):
    heating = scenarios.regimes(rng, t, states=2, dwell=rng.uniform(20, 60))
    return lfilter([1], [1, -0.97], heating)


def slow_sensor(rng, t):
    return np.repeat(rng.beta(0.7, 3, t), rng.integers(1, 12))[:t]


def breathing(rng, t):
    pace = rng.uniform(0.02, 0.06) * np.exp(lfilter([0.02], [1, -0.995], rng.normal(size=t)))
    return np.maximum(np.sin(np.cumsum(pace)), -0.3)


def wave(rng, t):
    shape = (np.sin, square, sawtooth)[rng.integers(3)]
    return shape(2 * np.pi * rng.uniform(8, 30) * np.arange(t) / t + rng.uniform(0, 6))


def evoked_pulse(rng, t):
    pulse = np.exp(-(((np.arange(200) - rng.uniform(30, 170)) / rng.uniform(5, 20)) ** 2))
    return np.outer(rng.normal(1, 0.5, t // 200), pulse).ravel() + 0.05 * rng.laplace(size=t)


def unequal_gains(rng, mixture):
    gains = 10 ** rng.uniform(-3, 3, len(mixture.mixing))
    mixture.channels *= gains
    mixture.mixing *= gains[:, None]


def one_noisy_sensor(rng, mixture):
    mixture.channels[:, 0] += 0.2 * rng.standard_normal(len(mixture.channels))


def outliers(rng, mixture):
    hit = rng.random(mixture.channels.shape) < 0.001
    mixture.channels[hit] += rng.normal(0, 20, hit.sum())


def dropouts(rng, mixture):
    for first in rng.integers(len(mixture.channels), size=5):
        mixture.channels[first : first + rng.integers(10, 200)] = 0


def lost_packets(rng, mixture):
    kept = np.repeat(rng.random(len(mixture.channels)) > 0.2, 20)[: len(mixture.channels)]
    mixture.channels = mixture.channels[kept]


def noise_bursts(rng, mixture):
    for first in rng.integers(len(mixture.channels) - 50, size=3):
        mixture.channels[first : first + 50] += rng.normal(0, 10, (50, len(mixture.mixing)))


def band_pass(rng, mixture):
    band = butter(4, [0.01, rng.uniform(0.15, 0.5)], "band", output="sos")
    mixture.channels = sosfiltfilt(band, mixture.channels, axis=0)
    mixture.mixing *= sosfiltfilt(band, mixture.sources, axis=0).std(axis=0)


SOURCES = [prices, shot_noise, plucked_notes, radio, thermostat, slow_sensor, breathing]
SOURCES += [wave, evoked_pulse]
FAULTS = [unequal_gains, one_noisy_sensor, outliers, dropouts, lost_packets]
FAULTS += [noise_bursts, band_pass]


def make(rng, family):
    count, samples = rng.integers(3, 8), rng.choice([3000, 10_000, 30_000])
    snr = (None, 50, 30)[rng.integers(3)]
    if family in SOURCES:
        return scenarios.mix(rng, [family(rng, samples) for _ in range(count)], snr)
    sources = scenarios.draw(rng, rng.choice(ORDINARY, count), count, samples)
    mixture = scenarios.mix(rng, sources, snr)
    family(rng, mixture)
    return mixture


def judge(program, mixture):
    """The mean SIR, the rival's, and whether there is a loss and a false promise."""
    channels, count = mixture.channels, mixture.mixing.shape[1]
    unmixing = program.unmixing(channels)
    described = json.loads(program.run("info", program.model, "--json"))["model"]["sources"]
    ratios = mixture.sir_matrix(unmixing)
    outputs, sources = linear_sum_assignment(ratios, maximize=True)
    predicted = np.array([source["predicted_sir"] for source in described], float)[outputs]
    ours = mixture.sir(unmixing)
    rival = max(mixture.sir(peers.fastica(x, count)) for x in (channels, np.diff(channels, axis=0)))
    promised = (ratios[outputs, sources] < MIXED) & (predicted > PROMISED)
    return ours, rival, ours < min(GOOD, rival - BEHIND), promised.any()


def main():
    command = parser(__doc__)
    command.add_argument("--draws", type=int, default=20)
    options = command.parse_args()
    warnings.simplefilter("ignore")
    program = Program(options.program)
    print_header("Family", "unbraid, dB", "FastICA, dB", "Losses", "False promises")
    for family in SOURCES + FAULTS:
        name = family.__name__.replace("_", " ")
        if options.only in name:
            rng = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
            found = np.array([judge(program, make(rng, family)) for _ in range(options.draws)])
            medians = (f"{sir:.0f}" for sir in np.median(found[:, :2], axis=0))
            print_row(name, *medians, *found[:, 2:].sum(axis=0).astype(int))


if __name__ == "__main__":
    main()
