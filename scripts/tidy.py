"""Runs clang-tidy on C files in parallel, once each, even if the build compiles one many ways.

Like ccache, it remembers what passed: a file is checked again when its text, a header that it
includes, its flags, the configuration or clang-tidy itself has changed.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "unbraid-tidy")

# Nested loops use up any budget of the path analyzer, and with its own it takes most of CI's time.
ANALYZER = [
    f"--extra-arg={word}" for word in ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000")
]


def fingerprint(entry: dict[str, str], setup: bytes) -> str:
    """Of all that the verdict on one entry of compile_commands.json depends on."""
    words = shlex.split(entry["command"])
    flags = words[: words.index("-o")]
    listing = [*flags, "-M", "-MG", entry["file"]]
    rule = subprocess.run(listing, cwd=entry["directory"], capture_output=True, text=True).stdout
    digest = hashlib.sha256(setup + shlex.join(listing).replace(str(ROOT), "").encode())
    for name in [entry["file"], *re.findall(r"(?:\\ |[^\s\\])+", rule)[1:]]:
        path = Path(entry["directory"], name.replace("\\ ", " "))
        digest.update(path.read_bytes() if path.exists() else b"missing")
    return digest.hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    one_per_file = {Path(command["file"]).resolve(): command for command in commands}
    longest_first = sorted(arguments.files, key=lambda file: -file.stat().st_size)
    version = subprocess.check_output(["clang-tidy", "--version"])
    setup = version + repr(ANALYZER).encode() + (ROOT / ".clang-tidy").read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(one_per_file.values())))

        def has_findings(file: Path) -> bool:
            entry = one_per_file.get(file.resolve())
            mark = entry and PASSED / fingerprint(entry, setup)
            if mark and mark.exists():
                return False
            command = ["clang-tidy", "--quiet", *ANALYZER, "-p", folder, str(file)]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                print(done.stdout + done.stderr, flush=True)
            elif mark:
                mark.touch()
            return done.returncode != 0

        failed = sum(pool.map(has_findings, longest_first))
    print(f"clang-tidy: findings in {failed} of {len(longest_first)} files")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
