"""An EEG of 19 electrodes whose every source is known, in microvolts."""

from dataclasses import dataclass

import mne
import numpy as np
from scipy import signal

NAMES = ["Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz"]
NAMES += ["C4", "T8", "P7", "P3", "Pz", "P4", "P8", "O1", "O2"]
_PLACES = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
PLACES = np.array([_PLACES[name] / np.linalg.norm(_PLACES[name]) for name in NAMES])

EYES, GLANCES, HEART, MUSCLE, MAINS, CHANNEL = range(6)
LABELS = ["eyes", "eyes", "heart", "muscle", "mains", "channel", *["other"] * 4]


@dataclass
class Head:
    rate: float
    mixing: np.ndarray  # channels x sources
    artefacts: np.ndarray  # samples x sources; 0 for the brain's
    brain: np.ndarray  # samples x sources: the rest, which leaks into the artefacts' too
    blinks: np.ndarray  # the samples of their peaks

    @property
    def channels(self):
        return (self.artefacts + self.brain) @ self.mixing.T

    def without(self, *sources):
        """The channels, less those artefacts and nothing else."""
        return self.channels - self.artefacts[:, sources] @ self.mixing[:, sources].T

    def model(self, **fields):
        return {"mixing": self.mixing, "channel_names": NAMES, "rate": self.rate} | fields

    def raw(self, noise=0.0, **leads):
        """`leads` are further channels by name, such as EOG."""
        eeg = self.channels + noise * np.random.default_rng(0).normal(size=self.channels.shape)
        types = ["eeg"] * len(NAMES) + [name.lower() for name in leads]
        info = mne.create_info([*NAMES, *leads], self.rate, types)
        return mne.io.RawArray(1e-6 * np.vstack([eeg.T, *leads.values()]), info, verbose="error")


def around(name, sharpness):
    return np.exp(sharpness * (PLACES @ PLACES[NAMES.index(name)] - 1))


def from_eyes(direction):
    rays = [PLACES - eye for eye in ([0.33, 0.85, -0.4], [-0.33, 0.85, -0.4])]
    field = sum(ray @ direction / np.linalg.norm(ray, axis=1) ** 3 for ray in rays)
    return field / np.abs(field).max()


def simulate(seed=0, rate=200, seconds=40):
    rng = np.random.default_rng(seed)
    times = np.arange(int(seconds * rate)) / rate

    def band(low, high, order=2):
        sections = signal.butter(order, [low, high], "band", fs=rate, output="sos")
        noise = signal.sosfilt(sections, rng.normal(size=len(times)))
        return noise / noise.std()

    def pink():
        return band(0.5, 5, 1) + 0.5 * band(5, 20, 1)

    def bumps(at, width):
        return np.exp(-(((times[:, None] - at) / width) ** 2)).sum(1)

    def moments(least, mean):
        at = np.cumsum(least + rng.exponential(mean - least, 4 * seconds))
        return at[at < seconds - 1]

    blinks, beats = moments(1.5, 4), np.cumsum(rng.normal(0.85, 0.03, 2 * seconds))
    gaze = rng.normal(size=4 * seconds)[np.searchsorted(moments(0.8, 2), times)]
    tension = bumps(moments(3, 7), 0.3)
    pops = np.convolve(rng.random(len(times)) < 0.5 / rate, np.exp(-times[: int(rate)] * 8), "same")
    hum = np.sin(2 * np.pi * rng.choice([50, 60]) * times)
    parts = [
        (200 * bumps(blinks, 0.08), 8 * pink(), from_eyes([0, 0.5, 0.87])),
        (40 * gaze, 4 * pink(), from_eyes([1, 0, 0])),
        (40 * bumps(beats, 0.015) + 8 * bumps(beats + 0.26, 0.06), 3 * pink(), PLACES[:, 0]),
        (
            60 * tension * (tension > 0.02) * band(20, min(150, 0.45 * rate)),
            4 * pink(),
            around("T7", 7),
        ),
        (25 * hum, pink(), rng.normal(size=19)),
        (200 * pops, 8 * pink(), np.eye(19)[NAMES.index("P4")]),
        (0, 15 * band(9, 11) * np.exp(band(0.1, 0.4) / 2) + 5 * pink(), around("O1", 3)),
        (0, 20 * band(1, 4) * np.exp(band(0.1, 0.5) / 2), around("Fz", 3)),
        # A response to a stimulus every 1.2 s, and a beta rhythm.
        (0, 30 * bumps(np.arange(0.5, seconds, 1.2), 0.04) + 3 * pink(), around("Pz", 2)),
        (0, 4 * band(16, 24) * np.exp(band(0.2, 1) / 2) + 6 * pink(), around("C4", 4)),
    ]
    artefacts, brain, patterns = zip(*parts, strict=True)
    artefacts = np.column_stack([artefact + 0 * times for artefact in artefacts])
    peaks = np.round(blinks * rate).astype(int)
    return Head(rate, np.column_stack(patterns), artefacts, np.column_stack(brain), peaks)
