"""Redraws report.png from a simulated EEG. Run it from the project's root, after `make test`."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import mne
import numpy as np
from playwright.sync_api import sync_playwright
from scipy import signal

RATE = 200
NAMES = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2"
rng = np.random.default_rng(2)
times = np.arange(120 * RATE) / RATE
places = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
directions = np.array([places[name] / np.linalg.norm(places[name]) for name in NAMES.split()])


def band(low, high):
    sections = signal.butter(2, [low, high], "band", fs=RATE, output="sos")
    noise = signal.sosfilt(sections, rng.normal(size=len(times)))
    return noise / noise.std()


def bumps(at, width):
    return np.exp(-(((times[:, None] - at) / width) ** 2)).sum(1)


def around(name, sharpness):
    return np.exp(sharpness * (directions @ places[name] / np.linalg.norm(places[name]) - 1))


blinks = bumps(np.cumsum(0.8 + rng.exponential(4, 40)), 0.08)
beats = np.cumsum(rng.normal(0.86, 0.02, 150))
sources = [
    (90 * blinks + band(1, 30), around("Fpz", 3)),
    (9 * band(9, 11) * np.exp(band(0.1, 0.4) / 2) + band(1, 40), around("POz", 3)),
    (25 * bumps(beats, 0.012) + 6 * bumps(beats + 0.25, 0.05) + band(1, 60), directions[:, 0]),
    (band(20, 80) * (1 + 14 * bumps(rng.uniform(0, 120, 7), 1)), around("T7", 7)),
    (4 * band(4, 7) * np.exp(band(0.1, 0.5) / 2) + band(1, 40), around("FCz", 5)),
]
eeg = sum(np.outer(*source) for source in sources) + 0.3 * rng.normal(size=(len(times), 19))

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    info = mne.create_info([*NAMES.split(), "EOG"], RATE, "eeg")
    channels = np.c_[eeg, 150 * blinks + 5 * band(1, 30)]
    mne.export.export_raw(Path(folder, "eeg.edf"), mne.io.RawArray(1e-6 * channels.T, info))
    words = "separate eeg.edf --exclude EOG --sources 5 -o eeg"
    subprocess.run([Path("build/unbraid").resolve(), *words.split()], cwd=folder, check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 856})
    page.goto(Path(folder, "eeg", "report.html").as_uri())
    page.get_by_role("button", name="r with EOG").click()
    page.evaluate("document.getElementById('sources').scrollIntoView(); scrollBy(0, -11)")
    page.wait_for_selector(".drawn")
    page.screenshot(path="docs/report.png")
