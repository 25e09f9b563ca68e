"""Simulated hearts with known beats and waveforms, for the benchmarks and the tests.

A heart is a current dipole made of Gaussian waves. Breathing turns it, and each lead sees it
along a random direction. Arrays are samples x leads.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import butter, lfilter, sosfilt

# Each wave's time and width in an adult's seconds, and its dipole: P, Q, R, S, T.
USUAL = [
    (-0.17, 0.025, (0.10, 0.06, 0.00)),
    (-0.028, 0.008, (-0.12, 0.10, 0.25)),
    (0.0, 0.010, (1.00, 0.45, 0.10)),
    (0.026, 0.009, (-0.25, 0.35, -0.45)),
    (0.26, 0.050, (0.24, 0.05, 0.14)),
]
VENTRICULAR = [
    (0.0, 0.024, (-0.7, 1.3, 0.9)),
    (0.06, 0.028, (0.6, -0.3, -0.7)),
    (0.3, 0.06, (0.2, -0.4, -0.2)),
]
TOLERANCE = 0.05  # seconds, as in the 2013 challenge's published figures


@dataclass
class Heart:
    beats: np.ndarray  # seconds
    ectopic: np.ndarray
    waveform: np.ndarray


def f1(found, truth):
    """Each true beat is hit if one that was found lies within the tolerance."""
    if len(found) == 0:
        return 0.0
    after = np.clip(np.searchsorted(found, truth), 1, len(found) - 1)
    distance = np.minimum(abs(found[after] - truth), abs(found[after - 1] - truth))
    return 2 * (distance <= TOLERANCE).sum() / (len(found) + len(truth))


def decibels(signal, error):
    return 10 * np.log10(np.nanvar(signal, axis=0).sum() / np.nanvar(error, axis=0).sum())


class Scene:
    def __init__(self, seed, seconds=60, rate=1000, leads=4):
        self.random = np.random.default_rng(seed)
        self.rate, self.leads = rate, leads
        self.time = np.arange(int(seconds * rate)) / rate
        self.values = np.zeros((len(self.time), leads))

    def _rhythm(self, per_minute, jitter, premature):
        """A premature beat is followed by a pause that makes up for it."""
        rate_at = per_minute if callable(per_minute) else lambda _: per_minute
        beats, wander = [self.random.uniform(0.05, 0.3)], 0.0
        while beats[-1] < self.time[-1]:
            wander = 0.9 * wander + 0.01 * self.random.normal()
            change = wander + 0.01 * np.sin(1.6 * beats[-1]) + jitter * self.random.normal()
            beats.append(beats[-1] + 60 / rate_at(beats[-1]) * np.exp(change))
        beats = np.array(beats[:-1])
        early = self.random.random(len(beats)) < premature
        early[1:] &= ~early[:-1]
        early[:2] = early[-2:] = False
        beats[early] -= 0.33 * np.diff(beats, prepend=0)[early]
        return beats, early

    def heart(self, per_minute, size=1.0, *, width=1.0, jitter=0.005, premature=0.0, **options):
        """Adds a heart. `size` is its mean R peak; `width` scales its waves in time.

        With ``ventricular=True`` premature beats have another shape. At ``turns=SECONDS`` the heart
        takes a new position. It shows only between ``during=(START, END)``.
        """
        beats, early = self._rhythm(per_minute, jitter, premature)
        start, end = options.get("during", (0, np.inf))
        shown = (beats >= start) & (beats < end)
        beats, ectopic = beats[shown], (early & options.get("ventricular", False))[shown]
        first, later, breathing = self.random.normal(size=(3, 3, self.leads))
        first, later = (x / np.sqrt(np.mean((USUAL[2][2] @ x) ** 2)) for x in (first, later))
        waveform = np.zeros_like(self.values)
        for beat, odd in zip(beats, ectopic, strict=True):
            near = slice(*np.searchsorted(self.time, [beat - 0.3 * width, beat + 0.55 * width]))
            delay = (self.time[near, None] - beat) / width
            waves = VENTRICULAR if odd else USUAL
            dipole = sum(np.exp(-0.5 * ((delay - at) / w) ** 2) * d for at, w, d in waves)
            view = later if beat > options.get("turns", np.inf) else first
            waveform[near] += size * dipole @ (view + 0.08 * np.sin(1.6 * beat) * breathing)
        self.values += waveform
        return Heart(beats, ectopic, waveform)

    def mother(self, per_minute=80, **options):
        return self.heart(per_minute, **{"jitter": 0.015, **options})

    def foetus(self, per_minute=140, size=0.15, **options):
        return self.heart(per_minute, size, width=0.5, **options)

    def _mixed(self):
        mixing = np.eye(self.leads) + self.random.normal(size=(self.leads,) * 2) / self.leads**0.5
        return self.random.normal(size=self.values.shape) @ mixing

    def add(self, noise, size):
        self.values += size * noise / noise.std()
        return self

    def noise(self, size=0.02):
        """White, and as much again that falls off above 5 Hz."""
        slow = lfilter([1], [1, -np.exp(-2 * np.pi * 5 / self.rate)], self._mixed(), axis=0)
        return self.add(slow, size).add(self.random.normal(size=self.values.shape), size)

    def muscle(self, size=0.1):
        """Bursts of a second or two, each in some leads."""
        band = butter(2, [20, min(150, 0.45 * self.rate)], "band", fs=self.rate, output="sos")
        on = self.random.random((int(self.time[-1] / 1.5) + 1, self.leads)) < 0.2
        level = 0.2 + on[(self.time / 1.5).astype(int)]
        return self.add(level * sosfilt(band, self._mixed(), axis=0), size)

    def spikes(self, size=0.3, per_second=2):
        """Alike in shape, at random times."""
        onsets = (self.random.random(len(self.time)) < per_second / self.rate).astype(float)
        pulse = np.exp(-0.5 * np.linspace(-3, 3, int(0.04 * self.rate) | 1) ** 2)
        spikes = np.convolve(onsets, pulse, "same")
        self.values += size * np.outer(spikes, self.random.normal(size=self.leads))
        return self

    def mains(self, hertz=50.05, size=1.0):
        phases = self.random.uniform(0, 7, self.leads)
        angle = 2 * np.pi * hertz * self.time[:, None] + phases
        third = 0.2 * np.sin(3 * angle) * (6 * hertz < self.rate)
        return self.add((np.sin(angle) + third) * (1 + 0.1 * np.sin(self.time[:, None])), size)

    def drift(self, size=3.0):
        slow = butter(2, 0.25, fs=self.rate, output="sos")
        return self.add(sosfilt(slow, self._mixed(), axis=0), size)

    def between(self, start, end):
        return slice(int(start * self.rate), int(end * self.rate))


def deceleration(time):
    return 145 - 75 * np.exp(-(((time - 30) / 7) ** 2))


def pregnancy(seed, mother=None, foetus=None, trouble=None, **layout):
    """A scene with a mother and a foetus in noise, and their hearts."""
    scene = Scene(seed, **layout).noise()
    hearts = [scene.mother(**(mother or {})), scene.foetus(**(foetus or {}))]
    if trouble is not None:
        trouble(scene)
    return scene, hearts


def twins(seed, **layout):
    scene, hearts = pregnancy(seed, **layout)
    return scene, [*hearts, scene.foetus(148, size=0.11)]


def alone(seed, trouble=None, **options):
    scene = Scene(seed).noise()
    hearts = [scene.mother(**options)]
    if trouble is not None:
        trouble(scene)
    return scene, hearts


def holes(scene):
    """Short gaps everywhere, and one lead away for a third of the time."""
    for start in scene.random.uniform(0, scene.time[-1], 60):
        scene.values[scene.between(start, start + 0.03), scene.random.integers(scene.leads)] = (
            np.nan
        )
    scene.values[scene.between(20, 40), 0] = np.nan


def _with(**options):
    return lambda seed: pregnancy(seed, **options)


# Each gives a scene and its hearts, the strongest first.
SCENARIOS = {
    "plain": pregnancy,
    "faint foetus": _with(foetus={"size": 0.05}),
    "foetus as large as the mother": _with(foetus={"size": 0.8}),
    "missing samples": _with(trouble=holes),
    "mains at 50 Hz": _with(trouble=Scene.mains),
    "mains at 60 Hz": _with(trouble=lambda scene: scene.mains(59.93)),
    "drift": _with(trouble=Scene.drift),
    "muscle": _with(trouble=Scene.muscle),
    "random spikes": _with(trouble=Scene.spikes),
    "ventricular beats of the mother": _with(mother={"premature": 0.1, "ventricular": True}),
    "premature beats of the foetus": _with(foetus={"premature": 0.08}),
    "atrial fibrillation": _with(mother={"jitter": 0.2, "per_minute": 90}),
    "deceleration to 70": _with(foetus={"per_minute": deceleration}),
    "rates that cross": _with(
        mother={"per_minute": lambda time: 95 + 0.6 * time},
        foetus={"per_minute": lambda time: 130 - 0.6 * time},
    ),
    "foetus at twice the mother's rate": _with(mother={"per_minute": 70}),
    "foetus that turns": _with(foetus={"turns": 35}),
    "twins": twins,
    "slow mother, fast foetus": _with(mother={"per_minute": 42}, foetus={"per_minute": 205}),
    "one lead": _with(leads=1, foetus={"size": 0.25}),
    "24 leads at 500 Hz": _with(leads=24, rate=500, foetus={"size": 0.05}),
    "128 Hz": _with(rate=128),
    "10 s at 4 kHz": _with(rate=4000, seconds=10),
    "mother alone": alone,
    "mother alone, muscle and spikes": lambda seed: alone(seed, lambda s: s.muscle().spikes()),
    "mother alone, ventricular beats": lambda seed: alone(seed, premature=0.2, ventricular=True),
}


def single_channel(seed, kind):
    """One channel of muscle or brain with a heart in it, the heart, and the channel without it."""
    scene = Scene(seed, rate={"muscle": 2000, "brain": 256}[kind], leads=1)
    white = scene.random.normal(size=(2, *scene.values.shape))
    if kind == "muscle":
        breathing = 0.1 + np.maximum(np.sin(1.5 * scene.time[:, None]), 0)
        band = butter(2, [20, 250], "band", fs=scene.rate, output="sos")
        scene.add(breathing * sosfilt(band, white[0], axis=0), 0.1)
    else:
        alpha = butter(2, [9, 11.5], "band", fs=scene.rate, output="sos")
        scene.noise(0.05).add(sosfilt(alpha, white[0], axis=0), 0.25)
        scene.add(lfilter([1], [1, -0.98], white[1], axis=0), 0.3)
    wanted = scene.values.copy()
    return scene, scene.mother(68), wanted
