"""Times `unbraid report` as a whole process, beside MNE's report on an ICA of the same size.

MNE draws each component's map, spectrum and time course, and is timed without its start-up or any
reading. It is too slow for the larger rows.
"""

import json
import os
import subprocess
import time
from pathlib import Path

import mne
import numpy as np
from program import Program, parser, print_header, print_row, timed

RATE = 250

# Name, sources, samples, high-pass in Hz, and whether MNE runs.
ROWS = [
    ("2 x 1,000", 2, 1_000, 0, False),
    ("8 x 10 s", 8, 10 * RATE, 1, True),
    ("32 x 4 min", 32, 240 * RATE, 1, True),
    ("64 x 500,000, no high-pass", 64, 500_000, 0, False),
    ("128 x 1 h", 128, 3600 * RATE, 1, False),
    ("256 x 1,000,000", 256, 1_000_000, 1, False),
]


def electrodes(count):
    names = mne.channels.make_standard_montage("spherical_1005").ch_names
    return [names[i] for i in np.linspace(0, len(names) - 1, count).astype(int)]


def prepare(program, sources, samples, highpass, seed):
    """A float32 mixture, and its true model with electrodes' names."""
    sizes = ["--sources", sources, "--samples", samples, "--seed", seed]
    program.run("simulate", *sizes, "-o", program.folder)
    program.store(np.load(program.folder / "mixture.npy", mmap_mode="r").astype(np.float32))
    model = json.loads(program.model.read_text())
    model.update(rate=RATE, highpass=highpass, channel_names=electrodes(sources))
    program.model.write_text(json.dumps(model))


def private_megabytes(command):
    """The most memory that a run holds of its own, without the input that it maps."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    most = 0
    while process.poll() is None:
        pages = Path(f"/proc/{process.pid}/statm").read_text().split()
        most = max(most, int(pages[1]) - int(pages[2]))  # resident, less file-backed
        time.sleep(0.002)
    return most * os.sysconf("SC_PAGE_SIZE") / 1e6


def mne_seconds(program):
    channels = np.load(program.input)
    info = mne.create_info(electrodes(channels.shape[1]), RATE, "eeg")
    raw = mne.io.RawArray(1e-6 * channels.T, info).set_montage("spherical_1005")
    ica = mne.preprocessing.ICA(max_iter=20, random_state=0).fit(raw)

    def make():
        report = mne.Report()
        report.add_ica(ica, "ICA", inst=raw)
        report.save(program.folder / "mne.html", open_browser=False, overwrite=True)

    return timed(make)[1]


def main():
    asked = parser(__doc__).parse_args()
    mne.set_log_level("ERROR")
    program = Program(asked.program)
    page = program.folder / "report.html"
    print_header("Sources x length", "Report, s", "MNE, s", "Memory, MB", "Page, MB")
    for name, sources, samples, highpass, with_mne in ROWS:
        if asked.only not in name:
            continue
        prepare(program, sources, samples, highpass, asked.seed)
        words = ["report", program.model, program.input, "-o", page]
        _, seconds = timed(lambda words=words: program.run(*words))
        print_row(
            name,
            f"{seconds:.3f}",
            f"{mne_seconds(program):.2f}" if with_mne else "",
            f"{private_megabytes([program.path, *words]):.0f}",
            f"{page.stat().st_size / 1e6:.2f}",
        )


if __name__ == "__main__":
    main()
