"""Runs the unbraid program as a user would, and what all benchmarks share."""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent


def parser(description):
    """A command line with the options that every benchmark takes."""
    made = argparse.ArgumentParser(description=description)
    default = os.environ.get("UNBRAID_PROGRAM", ROOT / "build" / "unbraid")
    made.add_argument("--program", type=Path, default=default)
    made.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("UNBRAID_DATA"),
        help="a folder of public recordings: speech/, sounds/, eeg/, ecg/",
    )
    made.add_argument("--seed", type=int, default=0)
    made.add_argument("--only", default="", help="only the rows whose name contains this")
    return made


def timed(call, budget=3.0, most=5):
    """The result of a call and its least wall time, over as many runs as fit the budget."""
    times = []
    while len(times) < most and sum(times) + min(times, default=0) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def processor_time():
    """Of this process and the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print_row(*names)
    print("|" + "---|" * len(names))


class Program:
    """Arrays are samples x channels. `seconds` is the last whole process."""

    def __init__(self, path):
        self.path = Path(path).resolve()
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        self.input = self.folder / "input.npy"
        self.model = self.folder / "model.json"
        self.seconds = 0.0

    def run(self, *arguments):
        start = time.perf_counter()
        done = subprocess.run([self.path, *map(str, arguments)], capture_output=True, text=True)
        self.seconds = time.perf_counter() - start
        if done.returncode:
            raise RuntimeError(done.stderr.strip() or f"exit status {done.returncode}")
        return done.stdout

    def store(self, channels):
        np.save(self.input, np.ascontiguousarray(channels))

    def fit(self, channels, *options):
        """The model file. With `channels` None, fits the array stored last."""
        if channels is not None:
            self.store(channels)
        self.run("fit", self.input, "-o", self.model, *options)
        return json.loads(self.model.read_text())

    def unmixing(self, channels, *options):
        return np.array(self.fit(channels, *options)["unmixing"])
