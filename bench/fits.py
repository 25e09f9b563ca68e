"""The default fit as a whole process, beside each peer's time inside this one."""

import json
import subprocess
import warnings

import mne
import numpy as np
import peers
import scenarios
from program import Program, parser, print_header, print_row, timed
from scipy.signal import butter, sosfiltfilt

RIVALS = {"FastICA": peers.fastica, "Picard": peers.picard, "Pham TF": peers.pham_tf}

# Channels x samples past which a peer takes many minutes or more memory than there is.
REACH = {"FastICA": 1e8, "Picard": 4e7, "Pham TF": 2e6, "AMICA": 1.3e6}

SYNTHETIC = [
    ("laplace", 2, 1000),
    ("switching AR", 2, 1000),
    ("switching AR", 8, 10_000),
    ("laplace", 16, 100_000),
    ("switching AR", 16, 100_000),
    ("switching AR", 16, 1_000_000),
    ("switching AR", 32, 300_000),
    ("laplace", 64, 500_000),
    ("laplace", 256, 1_000_000),
]
EEG = ["eeglab_data.set", "S001R03.edf"]


def information_removed(channels, unmixing):
    """The mutual information reduction, in bits per sample, from histograms."""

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


def known(rng, sources):
    mixture = scenarios.mix(rng, sources)
    mixture.sources = None
    return mixture.channels, lambda unmixing: f"{mixture.sir(unmixing):.1f} dB"


def jobs(rng, data):
    """Each row's name, and a call that gives its channels and its measure of quality."""
    for kind, count, samples in SYNTHETIC:
        sizes = ([kind], count, samples)
        yield f"{kind}, {count} x {samples:,}", lambda s=sizes: known(rng, scenarios.draw(rng, *s))
    if data is not None:
        voices = scenarios.clips(rng, data / "speech", 6, 192_000)
        yield "voices, 6 x 192,000", lambda: known(rng, voices)
        for name in EEG:
            yield f"EEG, {name}", lambda name=name: eeg(data / "eeg" / name)


def extra_memory(program):
    """Peak resident MB beyond the input, which is mapped."""
    command = ["time", "-f", "%M", program.path, "fit", program.input, "-o", program.model]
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
        rivals["AMICA"] = lambda channels: peers.amica(channels, iterations=options.amica)
    print_header("Mixture", "unbraid", "1 thread", "MB", *rivals)
    for name, load in jobs(np.random.default_rng(options.seed), options.data):
        if options.only not in name:
            continue
        channels, quality = load()
        program.store(channels)
        fit = ("fit", program.input, "-o", program.model)
        alone = timed(lambda fit=fit: program.run(*fit, "--threads", 1))[1]
        seconds = timed(lambda fit=fit: program.run(*fit))[1]
        unmixing = np.array(json.loads(program.model.read_text())["unmixing"])
        cells = [f"{seconds:.3g} s, {quality(unmixing)}", f"{alone:.3g} s"]
        cells.append(f"{extra_memory(program):.0f}")
        for peer, unmix in rivals.items():
            if channels.size > REACH[peer] or (peer == "AMICA" and "EEG" not in name):
                cells.append("")
                continue
            unmixing, theirs = timed(lambda unmix=unmix, x=channels: unmix(x))
            cells.append(f"{theirs / seconds:.3g}x, {quality(unmixing)}")
        print_row(name, *cells)
    if options.data is None:
        print(f"\n{1 + len(EEG)} rows skipped for want of --data.")


if __name__ == "__main__":
    main()
