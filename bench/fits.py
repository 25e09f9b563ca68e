"""The default fit as a whole process, beside each peer's time inside this one."""

import json
import subprocess
import warnings
from functools import partial

import mne
import numpy as np
import peers
import scenarios
from program import Program, parser, print_header, print_row, timed
from scipy.signal import butter, sosfiltfilt

RIVALS = {"FastICA": peers.fastica, "Picard": peers.picard, "Pham TF": peers.pham_tf}

# Channels x samples past which a peer takes many minutes or more memory than there is.
REACH = {"FastICA": 1e8, "Picard": 3e7, "Pham TF": 2e6, "AMICA": 1.3e6}

SYNTHETIC = [
    ("laplace", 3, 2000),
    ("switching AR", 8, 10_000),
    ("laplace", 16, 20_000),
    ("laplace", 16, 100_000),
    ("switching AR", 16, 100_000),
    ("switching AR", 32, 300_000),
    ("laplace", 64, 500_000),
    ("laplace", 200, 50_000),
]
# Sources, channels, samples and SNR.
FEW_OF_MANY = [(6, 4096, 400, 0), (20, 256, 100_000, 20)]
MEG_SOURCES = 60
EEG = ["eeglab_data.set", "S001R03.edf"]


def information_removed(channels, unmixing):
    """The mutual information reduction, in bits per sample, from histograms.

    With fewer sources than channels, it counts from the principal components that they span.
    """
    if len(unmixing) < channels.shape[1]:
        basis = np.linalg.svd(unmixing, full_matrices=False)[2]
        axes = basis.T @ np.linalg.eigh(np.cov(basis @ channels.T))[1]
        channels, unmixing = channels @ axes, unmixing @ axes

    def entropies(signals):
        total = 0
        for signal in signals.T:
            counts, edges = np.histogram(signal, int(len(signal) ** 0.5))
            shares = counts[counts > 0] / len(signal)
            total += np.log2(edges[1] - edges[0]) - shares @ np.log2(shares)
        return total

    volume = np.linalg.slogdet(unmixing)[1] / np.log(2)
    return entropies(channels) - entropies(channels @ unmixing.T) + volume


def eeg(path):
    """Microvolts above 1 Hz, without the last two seconds, which may be padding."""
    raw = mne.io.read_raw(path, verbose="error")
    rate = raw.info["sfreq"]
    highpass = butter(4, 1, "highpass", fs=rate, output="sos")
    channels = sosfiltfilt(highpass, 1e6 * raw.get_data()[:, : -int(2 * rate)]).T
    return channels, lambda unmixing: f"{information_removed(channels, unmixing):.3f} bits"


def meg(path):
    """Above 1 Hz, with each type of sensor at unit scale, and without a broken one."""
    raw = mne.io.read_raw(path, preload=True, verbose="error")
    raw.filter(1, None, verbose="error").drop_channels("MEG 2443")
    channels = np.vstack([part / part.std() for part in map(raw.get_data, ("grad", "mag"))]).T
    return channels, lambda unmixing: f"{information_removed(channels, unmixing):.3f} bits"


def known(rng, sources, **mixing):
    mixture = scenarios.mix(rng, sources, **mixing)
    mixture.sources = None
    return mixture.channels, lambda unmixing: f"{mixture.sir(unmixing):.1f} dB"


def jobs(rng, data):
    """Each row's name, the sources to ask for, and a call for its channels and their measure."""
    if data is not None:
        for name in EEG:
            yield f"EEG, {name}", None, lambda name=name: eeg(data / "eeg" / name)
        yield f"MEG, {MEG_SOURCES} of 305", MEG_SOURCES, lambda: meg(data / "meg/sample_raw.fif")
        voices = scenarios.clips(rng, data / "speech", 6, 192_000)
        yield "voices, 6 x 192,000", None, lambda: known(rng, voices)
    for kind, count, samples in SYNTHETIC:
        sources = scenarios.draw(rng, [kind], count, samples)
        yield f"{kind}, {count} x {samples:,}", None, partial(known, rng, sources)
    for count, sensors, samples, snr in FEW_OF_MANY:
        sources = scenarios.draw(rng, ["laplace"], count, samples)
        load = partial(known, rng, sources, sensors=sensors, snr=snr)
        yield f"laplace, {count} of {sensors:,} x {samples:,}", count, load


def extra_memory(program, arguments):
    """Peak resident MB beyond the input, which is mapped."""
    command = ["time", "-f", "%M", program.path, *map(str, arguments)]
    peak = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()[-1]
    return (1024 * int(peak) - program.input.stat().st_size) / 2**20


def main():
    command = parser(__doc__)
    command.add_argument("--amica", type=int, default=0, help="iterations of AMICA on the EEG")
    options = command.parse_args()
    warnings.simplefilter("ignore")
    program = Program(options.program)
    rivals = dict(RIVALS)
    if options.amica:
        rivals["AMICA"] = partial(peers.amica, iterations=options.amica)
    print_header("Mixture", "unbraid", "1 thread", "MB", *rivals)
    for name, sources, load in jobs(np.random.default_rng(options.seed), options.data):
        if options.only not in name:
            continue
        channels, quality = load()
        program.store(channels)
        fit = ("fit", program.input, "-o", program.model, "--orientation", "samples-first")
        fit += ("--sources", sources) if sources else ()
        alone = timed(lambda fit=fit: program.run(*fit, "--threads", 1))[1]
        seconds = timed(lambda fit=fit: program.run(*fit))[1]
        unmixing = np.array(json.loads(program.model.read_text())["unmixing"])
        cells = [f"{seconds:.3g} s, {quality(unmixing)}", f"{alone:.3g} s"]
        cells.append(f"{extra_memory(program, fit):.0f}")
        for peer, unmix in rivals.items():
            if channels.size > REACH[peer] or (peer == "AMICA" and "EEG" not in name):
                cells.append("")
                continue
            unmixing, theirs = timed(partial(unmix, channels, sources))
            cells.append(f"{theirs / seconds:.3g}x, {quality(unmixing)}")
        print_row(name, *cells)
    if options.data is None:
        print(f"\n{2 + len(EEG)} rows skipped for want of --data.")


if __name__ == "__main__":
    main()
