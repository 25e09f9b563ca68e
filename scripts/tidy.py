"""Runs clang-tidy on C files in parallel, once each, even if the build compiles one many ways."""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    commands = json.loads((arguments.build / "compile_commands.json").read_text())
    one_per_file = {command["file"]: command for command in commands}
    longest_first = sorted(arguments.files, key=lambda file: -file.stat().st_size)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(one_per_file.values())))

        def has_findings(file: Path) -> bool:
            command = ["clang-tidy", "--quiet", "-p", folder, str(file)]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                print(done.stdout + done.stderr, flush=True)
            return done.returncode != 0

        failed = sum(pool.map(has_findings, longest_first))
    print(f"clang-tidy: findings in {failed} of {len(longest_first)} files")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
