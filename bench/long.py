"""Fits and decodes a recording that is larger than the memory which the program may use.

The cap is RLIMIT_DATA (ulimit -d), which counts all private writable memory and no mapped file.
At the default size the folder needs 5.1 GB for the input, and as much again for each state that a
source has. Linux only.
"""

import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from program import parser, print_header, print_row

DWELL = 100  # samples for which a source keeps its loudness
BLOCK = 50_000


def write_mixture(path, channels, samples, seed):
    """Gaussian sources that are loud or quiet. Returns the mixing, and which are loud when."""
    rng = np.random.default_rng(seed)
    mixing = rng.standard_normal((channels, channels), np.float32)
    loud = rng.integers(0, 2, (-(-samples // DWELL), channels), np.int8)
    mixture = open_memmap(path, "w+", np.float32, (samples, channels))
    for first in range(0, samples, BLOCK):
        times = np.arange(first, min(first + BLOCK, samples))
        sources = rng.standard_normal((len(times), channels), np.float32)
        sources *= 1 + 3 * loud[times // DWELL]
        mixture[first : first + BLOCK] = sources @ mixing.T
    return mixing, loud


def run(cap, *command):
    """Wall and CPU seconds, and the most megabytes that were seen to count towards the cap."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap << 20, cap << 20)),
    )
    most = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            most = max(most, int(line.split()[1])) if line.startswith("VmData") else most
        time.sleep(0.02)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise SystemExit(f"{command[1]} ended with status {process.returncode}")
    cpu = ended[2].ru_utime + ended[2].ru_stime
    return f"{time.perf_counter() - start:.0f}", f"{cpu:.0f}", most >> 10


def share_right(model, matches, loud, times, chosen):
    """Of the states `chosen` at those times. The loud ones have the larger variances."""
    right = []
    for i, source in enumerate(model["sources"]):
        sizes = np.log(source["variances"])
        found = (sizes > (sizes.min() + sizes.max()) / 2)[chosen[i]]
        right.append(np.mean(found == loud[times // DWELL, matches[i]]))
    return f"{np.mean(right):.1%} of the states are right"


def main():
    options = parser(__doc__)
    options.add_argument("--channels", type=int, default=128)
    options.add_argument("--samples", type=int, default=10_000_000)
    options.add_argument("--cap", type=int, default=953, help="in MiB: 1 GB by default")
    options.add_argument("--folder", type=Path, help="for the files, which are removed again")
    asked = options.parse_args()
    with tempfile.TemporaryDirectory(dir=asked.folder) as folder:
        mixture, path, output = (Path(folder) / n for n in ("x.npy", "model.json", "output.npy"))
        mixing, loud = write_mixture(mixture, asked.channels, asked.samples, asked.seed)
        print_header("Work", "Seconds", "CPU seconds", "Peak, MiB", "Result")

        costs = run(asked.cap, asked.program, "fit", mixture, "-o", path)
        model = json.loads(path.read_text())
        gains = (np.array(model["unmixing"]) @ mixing) ** 2
        sir = 10 * np.log10(gains.max(axis=1) / (gains.sum(axis=1) - gains.max(axis=1)))
        print_row("`fit`", *costs, f"SIR {sir.mean():.1f} dB, at worst {sir.min():.1f}")

        times = np.arange(DWELL, asked.samples, 997)
        ends = np.cumsum([len(source["variances"]) for source in model["sources"]])
        for flag in ("--states-out", "--posteriors-out"):
            costs = run(asked.cap, asked.program, "apply", path, mixture, flag, output)
            chosen = np.load(output, mmap_mode="r")[times].T
            if flag == "--posteriors-out":
                chosen = [own.argmax(axis=0) for own in np.split(chosen, ends[:-1])]
            result = share_right(model, gains.argmax(axis=1), loud, times, chosen)
            print_row(f"`apply {flag}`", *costs, f"{output.stat().st_size / 1e9:.1f} GB; {result}")
            output.unlink()


if __name__ == "__main__":
    main()
