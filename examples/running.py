"""Runs the unbraid program for the examples."""

import argparse
import os
import resource
import shutil
import subprocess
from pathlib import Path

BUILT = Path(__file__).resolve().parent.parent / "build" / "unbraid"


def parser(description, output):
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    found = BUILT if BUILT.exists() else shutil.which("unbraid") or BUILT
    made.add_argument("--program", type=Path, default=os.environ.get("UNBRAID_PROGRAM", found))
    made.add_argument("-o", "--output", type=Path, default=Path(output), help="the folder to fill")
    made.add_argument("--seed", type=int, default=0)
    return made


def runner(options):
    """A function that runs a command in the output folder, and returns what it printed."""
    options.output.mkdir(parents=True, exist_ok=True)
    program = options.program.resolve()

    def run(line):
        done = subprocess.run(
            [program, *line.split()], cwd=options.output, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    return run


def cpu_seconds():
    """Of all the commands run so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
