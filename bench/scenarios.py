"""Mixtures with known sources, and how well they were separated. Arrays are samples x channels."""

from dataclasses import dataclass

import numpy as np
from scipy.io import wavfile
from scipy.optimize import linear_sum_assignment
from scipy.signal import butter, lfilter, sosfilt


@dataclass
class Mixture:
    channels: np.ndarray
    mixing: np.ndarray
    sources: np.ndarray

    def sir_matrix(self, unmixing):
        """Outputs x sources: the signal to interference ratio in dB, up to 90."""
        power = (unmixing @ self.mixing) ** 2 + 1e-300
        ratios = 10 * np.log10(power / (power.sum(axis=1, keepdims=True) - power + 1e-300))
        return np.minimum(ratios, 90)

    def source_sirs(self, unmixing):
        """That of each source in its matched output."""
        ratios = self.sir_matrix(unmixing)
        return ratios[linear_sum_assignment(ratios, maximize=True)]

    def sir(self, unmixing):
        """The mean over the sources; one that is missing counts as 0 dB."""
        return float(self.source_sirs(unmixing).sum() / self.mixing.shape[1])


def regimes(rng, samples, states=3, dwell=50):
    """A chain that draws a new state every `dwell` samples on average."""
    epochs = np.cumsum(rng.random(samples) < 1 / dwell)
    return rng.integers(states, size=epochs[-1] + 1)[epochs]


def resonances(rng, order=4):
    """The denominator of a random stable filter."""
    poles = rng.uniform(0.5, 0.95, order // 2) * np.exp(1j * rng.uniform(0.1, 3, order // 2))
    return np.poly([*poles, *poles.conj()]).real


def coloured(rng, innovations, order=4):
    return lfilter([1], resonances(rng, order), innovations)


def bursts(rng, samples):
    return np.array([0.3, 1, 3])[regimes(rng, samples)] * rng.standard_normal(samples)


def heartbeat(rng, samples):
    beats = np.cumsum(rng.normal(rng.uniform(40, 110), 2, samples // 30)).astype(int)
    train = np.bincount(beats[beats < samples], minlength=samples)
    shape = np.diff(np.exp(-0.5 * np.linspace(-4, 4, 14) ** 2))
    return np.convolve(train, shape, "same") + 0.01 * rng.standard_normal(samples)


SOURCES = {
    "laplace": lambda rng, t: rng.laplace(size=t),
    "uniform": lambda rng, t: rng.uniform(size=t),
    "student": lambda rng, t: rng.standard_t(3, t),
    "exponential": lambda rng, t: rng.exponential(size=t),
    "gamma": lambda rng, t: rng.gamma(6, size=t),
    "binary": lambda rng, t: rng.integers(2, size=t),
    "four levels": lambda rng, t: rng.integers(4, size=t) + 0.1 * rng.standard_normal(t),
    "spikes": lambda rng, t: rng.standard_normal(t) * np.where(rng.random(t) < 0.02, 30, 1),
    "steps": lambda rng, t: regimes(rng, t, dwell=20) + 0.1 * rng.standard_normal(t),
    "bursts": bursts,
    "gaussian AR": lambda rng, t: coloured(rng, rng.standard_normal(t)),
    "laplace AR": lambda rng, t: coloured(rng, rng.laplace(size=t)),
    "uniform AR": lambda rng, t: lfilter([1], [1, -0.6], rng.uniform(-1, 1, t)),
    "switching AR": lambda rng, t: coloured(rng, bursts(rng, t)),
    "low-passed": lambda rng, t: sosfilt(butter(6, 0.2, output="sos"), bursts(rng, t)),
    "tones": lambda rng, t: np.sin(rng.uniform(0.02, 3) * np.arange(t) + rng.uniform(0, 6)),
    "heartbeats": heartbeat,
}


def draw(rng, kinds, count, samples):
    return [SOURCES[kinds[i % len(kinds)]](rng, samples) for i in range(count)]


def clips(rng, folder, count, samples):
    """Excerpts of different WAV files in a folder."""
    excerpts = []
    for path in rng.choice(sorted(folder.glob("*.wav")), count, replace=False):
        sound = wavfile.read(path)[1]
        first = rng.integers(len(sound) - samples)
        excerpts.append(sound[first : first + samples])
    return excerpts


def mix(rng, sources, snr=None, sensors=None, condition=3, noise="equal"):
    """Mixes standardised sources. `snr` is in dB; `noise` is equal, unequal or coloured."""
    sources = np.array(sources, float).T
    sources = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    count = sources.shape[1]
    left, _, right = np.linalg.svd(rng.standard_normal((sensors or count, count)), False)
    mixing = left * np.geomspace(1, 1 / condition, count) @ right
    channels = sources @ mixing.T
    if snr is not None:
        added = rng.standard_normal(channels.shape)
        if noise == "unequal":
            added *= 10 ** rng.uniform(-0.5, 0.5, len(mixing))
        elif noise == "coloured":
            added = lfilter([1], [1, -0.8], added, axis=0)
        channels += added * (channels.std() / added.std() * 10 ** (-snr / 20))
    return Mixture(channels, mixing, sources)
