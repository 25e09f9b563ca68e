"""Adds known artefacts to real EEG, and measures what `--when active`, `always` and ASR leave.

The background is a recording less the spans of its own blinks. The error is the RMS of the cleaned
recording less that background, over the RMS of the added artefact, both above 1 Hz: 1 is what
doing nothing leaves. unbraid removes the one source that follows the artefact best. ASR (meegkit)
gets the best of three cutoffs for each case, and the cleanest windows to calibrate on.
"""

import json
import warnings

import eeg_recordings
import numpy as np
from program import Program, parser, print_header, print_row
from scipy import ndimage, signal

# Each recording, and the channels that are used: enough samples for each, and of full rank.
BACKGROUNDS = {
    "EEGLAB tutorial": slice(None),
    "motor imagery": slice(None, None, 2),
    "arithmetic": slice(15),
    "sample EEG": slice(None, None, 2),
}
LABELS = {"blinks": "eyes", "bursts": "muscle", "beats": "heart"}
CUTOFFS = (5, 10, 20)

# Seconds from the R wave, width and height of the waves P, Q, R, S and T.
WAVES = [(-0.18, 0.025, 0.1), (-0.03, 0.01, -0.15), (0, 0.012, 1), (0.03, 0.01, -0.25)]
WAVES += [(0.27, 0.05, 0.25)]


def filtered(values, rate, edges, kind="highpass"):
    return signal.sosfiltfilt(signal.butter(4, edges, kind, fs=rate, output="sos"), values)


def background(raw, channels):
    """Microvolts, with the quiet spans joined by cross-fades; and the electrodes' directions."""
    raw.pick("eeg").pick(raw.ch_names[channels])
    rate, values = raw.info["sfreq"], filtered(raw.get_data() * 1e6, raw.info["sfreq"], 0.3)
    places = np.array([channel["loc"][:3] for channel in raw.info["chs"]]) - [0, 0.01, 0.04]
    places /= np.linalg.norm(places, axis=1)[:, None]
    slow = np.abs(filtered(values[places[:, 1].argmax()], rate, [1, 6], "band"))
    quiet = ndimage.maximum_filter1d(slow, int(0.6 * rate)) < min(60, 6 * np.median(slow))
    spans = [span for (span,) in ndimage.find_objects(ndimage.label(quiet)[0])]
    parts = [values[:, span] for span in spans if span.stop - span.start > 0.7 * rate]
    fade = np.sin(np.linspace(0, np.pi / 2, int(0.15 * rate)))
    joined, count = parts[0], len(fade)
    for part in parts[1:]:
        seam = joined[:, -count:] * fade[::-1] + part[:, :count] * fade
        joined = np.hstack([joined[:, :-count], seam, part[:, count:]])
    return joined, places


def blinks(times, places, rng):
    wave = np.zeros_like(times)
    for onset in np.cumsum(0.6 + rng.exponential(3.4, 200)):
        age = np.maximum(times - onset, 0) / rng.uniform(0.025, 0.045)
        wave += 150 * rng.lognormal(0, 0.3) * (age / 3) ** 3 * np.exp(3 - age)
    rays = [places - eye for eye in ([0.33, 0.85, -0.4], [-0.33, 0.85, -0.4])]
    return wave, sum(ray @ [0, 0.5, 0.87] / np.linalg.norm(ray, axis=1) ** 3 for ray in rays)


def bursts(times, places, rng):
    envelope = np.zeros_like(times)
    for onset in np.cumsum(2 + rng.exponential(6, 100)):
        phase = np.clip((times - onset) / rng.uniform(0.4, 2), 0, 1)
        envelope += 40 * rng.lognormal(0, 0.3) * np.sqrt(np.sin(np.pi * phase).clip(0))
    rate = 1 / times[1]
    noise = filtered(rng.normal(size=len(times)), rate, [20, min(150, 0.45 * rate)], "band")
    return envelope * noise / noise.std(), np.exp(6 * places @ [rng.choice([-1, 1]), 0.15, 0])


def beats(times, places, rng):
    wave = np.zeros_like(times)
    for peak in np.cumsum(rng.normal(0.85, 0.04, 300)):
        for delay, width, height in WAVES:
            size = 60 * height * rng.normal(1, 0.1)
            wave += size * np.exp(-0.5 * ((times - peak - delay) / width) ** 2)
    return wave, places @ [-0.8, -0.5, -0.3]


def asr(values, rate, cutoff):
    from meegkit.asr import ASR

    cleaner = ASR(sfreq=rate, cutoff=cutoff)
    cleaner.fit(values)
    windows = np.array_split(values, int(2 * values.shape[1] / rate), axis=1)
    return np.hstack([cleaner.transform(window) for window in windows])


def errors(program, clean, artefact, rate, places, with_asr):
    """The source's label, and the errors of `always`, `active` and ASR."""

    def error(cleaned):
        return np.linalg.norm(filtered(cleaned - clean, rate, 1)) / size

    mixed, size = clean + artefact, np.linalg.norm(filtered(artefact, rate, 1))
    options = "--rate", rate, "--highpass", 1, "--structure", "densities"
    model = program.fit(mixed.T, *options) | {"channel_positions": places.tolist()}
    program.model.write_text(json.dumps(model))
    sources = filtered(np.array(model["unmixing"]) @ mixed, rate, 1)
    wave = filtered(artefact[np.abs(artefact).max(1).argmax()], rate, 1)
    source = np.abs(np.corrcoef(wave, sources)[0, 1:]).argmax()

    # Naming labels makes the program find them.
    output = program.folder / "cleaned.npy"
    inputs = "clean", program.model, program.input, "--rate", rate, "-o", output, "--json"
    everything = "eyes,heart,muscle,mains,channel,other"
    labels = json.loads(program.run(*inputs, "--remove", everything))["removals"]
    model["labels"] = [{"label": label["label"]} for label in labels]
    program.model.write_text(json.dumps(model))
    found = []
    for when in ("always", "active"):
        program.run(*inputs, "--remove", source, "--when", when)
        found.append(error(np.load(output).T))
    above = filtered(mixed, rate, 1)
    results = (asr(above, rate, cutoff) + mixed - above for cutoff in CUTOFFS)
    return labels[source]["label"], [*found, min(map(error, results)) if with_asr else np.nan]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--no-asr", action="store_true")
    options = arguments.parse_args()
    program = Program(options.program)
    warnings.simplefilter("ignore")
    found = {name: eeg_recordings.read(options.data or "", name) for name in BACKGROUNDS}
    raws = {name: raw for name, raw in found.items() if raw is not None}
    scenes = {name: background(raw, BACKGROUNDS[name]) for name, raw in raws.items()}
    print_header("Case", "Label", "always", "active", "ASR")
    for make in (blinks, bursts, beats):
        rows = []
        for index, (name, (clean, places)) in enumerate(scenes.items()):
            rate = raws[name].info["sfreq"]
            for gain in (1, 2) if options.only in f"{make.__name__}, {name}" else ():
                rng = np.random.default_rng([options.seed, index, gain])
                wave, pattern = make(np.arange(clean.shape[1]) / rate, places, rng)
                artefact = gain * np.outer(pattern / np.abs(pattern).max(), wave)
                label, row = errors(program, clean, artefact, rate, places, not options.no_asr)
                print_row(f"{make.__name__} x{gain}, {name}", label, *(f"{e:.2f}" for e in row))
                rows.append([label == LABELS[make.__name__], *row])
        if rows:
            right, *columns = np.transpose(rows)
            means = (f"{np.exp(np.log(column).mean()):.2f}" for column in columns)
            print_row(f"**{make.__name__}**", f"{right.sum():.0f} of {len(rows)} right", *means)
    print(f"\nSkipped for lack of data: {len(found) - len(raws)} recordings")


if __name__ == "__main__":
    main()
