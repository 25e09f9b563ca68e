"""The convolutive model beside AuxIVA, ILRMA and FastMNMF2, and its dereverberation beside WPE.

With --data, the talkers come from speech/, and each folder of rooms/ adds measured responses: a
file for each position, with a channel for each microphone. Without it, all is simulated.
"""

import json
import os
import sys
import time
from functools import partial

import fast_bss_eval
import numpy as np
import pyroomacoustics as pra
import soundfile
from nara_wpe.wpe import wpe
from program import Program, parser, print_header, print_row
from scipy.signal import fftconvolve, istft, stft

RATE, SAMPLES, SNR = 16_000, 160_000, 40
SIZES = ((2, 2), (3, 3), (2, 4), (3, 2))
EARLY = RATE // 20  # samples after the direct sound that do not count as late echoes


class Clock:
    cpu = False

    def read(self):
        return sum(os.times()[:4]) if self.cpu else time.perf_counter()


CLOCK = Clock()


def on_spectra(channels, frame, change):
    """`change` takes and gives frames x bins x rows."""
    window = {"nperseg": frame, "noverlap": frame * 3 // 4}
    np.random.seed(0)  # noqa: NPY002 (the peers draw from the global generator)
    return istft(change(stft(channels, **window)[2].T).T, **window)[1][:, : channels.shape[1]]


def auxiva(channels, count):
    return on_spectra(channels, 4096, lambda x: pra.bss.auxiva(x, n_src=count, n_iter=50))


def ilrma(channels, count):
    chosen = np.linspace(0, len(channels) - 1, count).astype(int)
    return on_spectra(channels[chosen], 4096, lambda x: pra.bss.ilrma(x, n_iter=100))


def fastmnmf2(channels, count):
    return on_spectra(channels, 4096, lambda x: pra.bss.fastmnmf2(x, n_src=count, n_iter=100))


def nara_wpe(channels):
    def change(x):
        return wpe(x.transpose(1, 2, 0), taps=10, delay=3, iterations=3).transpose(2, 0, 1)

    return on_spectra(channels, 1024, change)


PEERS = {"AuxIVA": auxiva, "ILRMA": ilrma, "FastMNMF2": fastmnmf2}


class Scene:
    """Arrays are rows x samples. `images` and `early` are at the first microphone."""

    def __init__(self, rng, voices, responses):
        def heard(filters):
            return fftconvolve(voices[:, None], filters, axes=2)[:, :, :SAMPLES]

        images = heard(responses)
        gains = 0.05 / images[:, :1].std(axis=2, keepdims=True)
        ends = abs(responses[:, :1]).argmax(axis=2, keepdims=True) + EARLY
        early = responses[:, :1] * (np.arange(responses.shape[2]) < ends)
        self.images, self.early = (gains * images)[:, 0], (gains * heard(early))[:, 0]
        mixture = (gains * images).sum(axis=0)
        noise = rng.standard_normal(mixture.shape) * mixture.std() * 10 ** (-SNR / 20)
        self.channels = mixture + noise


def simulate(program, seed, talkers, microphones):
    """The voices, and the responses as talkers x microphones x lags."""
    folder = program.folder / "room"
    sizes = "--sources", talkers, "--sensors", microphones
    program.run("simulate", "--preset", "room", "--seed", seed, *sizes, "-o", folder)
    model = json.loads((folder / "model.json").read_text())
    responses = np.array(model["responses"])
    model["responses"] = np.ones((talkers, microphones, 1)).tolist()
    program.model.write_text(json.dumps(model))
    program.run("simulate", program.model, "--seed", seed, "--samples", SAMPLES, "-o", folder)
    return np.load(folder / "sources.npy").T, responses


def draw(program, data, room, seed, talkers, microphones):
    rng = np.random.default_rng([seed, talkers, microphones])
    voices, responses = simulate(program, seed, talkers, microphones)
    if data:
        clips = rng.choice(sorted((data / "speech").glob("*.wav")), talkers, replace=False)
        voices = np.array([soundfile.read(clip)[0][:SAMPLES] for clip in clips])
    if room:
        positions = rng.choice(sorted(room.glob("*.flac"))[::2], talkers, replace=False)
        responses = np.array([soundfile.read(path)[0].T[:microphones] for path in positions])
    return Scene(rng, voices - voices.mean(axis=1, keepdims=True), responses)


def separate(program, channels, *options):
    path, folder = program.folder / "room.wav", program.folder / "result"
    soundfile.write(path, channels.T, RATE, "FLOAT")
    program.run("separate", path, "-o", folder, "--no-report", *options)
    return soundfile.read(folder / "sources.wav", always_2d=True)[0].T


def measure(scenes, truth, method):
    """The mean SDR against that attribute of the scenes, and the mean time."""
    start = CLOCK.read()
    results = [method(scene.channels) for scene in scenes]
    seconds = (CLOCK.read() - start) / len(scenes)
    pairs = zip(scenes, results, strict=True)
    return np.mean([fast_bss_eval.sdr(getattr(s, truth), found) for s, found in pairs]), seconds


def compare(program, name, scenes):
    count, microphones = len(scenes[0].images), len(scenes[0].channels)
    score, own = measure(scenes, "images", lambda x: separate(program, x, "--sources", count))
    cells = [f"{score:.1f} dB, {own:.2f} s"]
    for peer in PEERS.values() if count <= microphones else ():
        score, seconds = measure(scenes, "images", partial(peer, count=count))
        cells.append(f"{score:.1f} dB, {seconds / own:.0f}x")
    print_row(name, *cells, *[""] * (1 + len(PEERS) - len(cells)))


def dereverberate(program, name, scenes):
    """Against the early sound. WPE parts no talkers, so unbraid does that after it."""
    options = "--sources", len(scenes[0].images)
    methods = (
        lambda x: separate(program, x, *options),
        lambda x: separate(program, x, *options, "--dereverberate"),
        lambda x: separate(program, nara_wpe(x), *options) if options[1] > 1 else nara_wpe(x)[:1],
    )
    results = (measure(scenes, "early", method) for method in methods)
    print_row(name, *(f"{score:.1f} dB, {seconds:.2f} s" for score, seconds in results))


def interfaces(program, scene):
    sys.path.insert(0, str(program.path.parent / "python"))
    from unbraid import Separator

    methods = (
        lambda x: separate(program, x),
        lambda x: Separator(rate=RATE, audio=True).fit_transform(x.T).T,
    )
    times = [measure([scene], "images", method)[1] for method in methods]
    fit = program.run("fit", program.folder / "room.wav", "-o", program.model, "--json")
    times.append(json.loads(fit)["model"]["seconds"])
    print_header("`unbraid separate`", "Python: `fit_transform`", "C: `unbraid_fit`, wall time")
    print_row(*(f"{seconds:.2f} s" for seconds in times))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=3)
    arguments.add_argument("--cpu", action="store_true", help="processor time, not wall time")
    options = arguments.parse_args()
    CLOCK.cpu = options.cpu
    program = Program(options.program)
    measured = sorted((options.data / "rooms").glob("*/")) if options.data else []

    def table(kind, sizes, row):
        for room in [None, *measured]:
            for size in sizes:
                name = f"{room.name if room else 'simulated'}, {size[0]} on {size[1]}"
                if options.only in f"{kind} {name}":
                    seeds = range(options.seed * options.draws, (options.seed + 1) * options.draws)
                    row(program, name, [draw(program, options.data, room, s, *size) for s in seeds])
        print()

    print_header("Room, talkers on microphones", "unbraid", *PEERS)
    table("separation", SIZES, compare)
    print_header("Room, talkers on microphones", "unbraid", "`--dereverberate`", "nara_wpe")
    table("echoes", ((1, 2), (1, 4), (2, 4)), dereverberate)
    if options.only in "interfaces":
        interfaces(program, draw(program, options.data, None, options.seed, 3, 3))
    if not measured:
        print("Skipped: the measured rooms, which need --data.")


if __name__ == "__main__":
    main()
