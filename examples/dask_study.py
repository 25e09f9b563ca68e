"""Separates every recording of a study on a local Dask cluster, and saves a model for each.

    python dask_study.py study/*.npy --output models

A recording is an NPY file of samples x channels. Workers read the files themselves, so only
names and models travel. On a larger cluster, give `Client` its address instead.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import unbraid


def separate(path: Path) -> unbraid.Model:
    # The cluster has a worker on each core already.
    return unbraid.Separator(threads=1).fit(np.load(path, mmap_mode="r")).model_


def main() -> int:
    parser = argparse.ArgumentParser(description="Separate many recordings on a Dask cluster.")
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, default=Path("models"))
    parser.add_argument("--workers", type=int, help="by default, one for each core")
    arguments = parser.parse_args()
    paths = arguments.recordings
    if len({path.stem for path in paths}) < len(paths):
        parser.error("two recordings have one name, and so would their models")
    arguments.output.mkdir(parents=True, exist_ok=True)

    failures = 0
    cluster = LocalCluster(
        n_workers=arguments.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        for path, future in zip(paths, client.map(separate, paths), strict=True):
            try:
                model = future.result()
            except (OSError, ValueError) as error:  # one bad recording must not end the study
                print(f"{path.name}: {error}")
                failures += 1
                continue
            model.save(arguments.output / f"{path.stem}.json")
            print(f"{path.name}: {model.n_sources} sources, {model.kind} model, {model.status}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
