"""Looks for losses: the default fit against every peer, over many kinds of mixture."""

import json
import warnings
import zlib
from pathlib import Path

import numpy as np
import peers
import scenarios
from program import Program, parser, print_header, print_row

MIXED = ["laplace", "uniform", "gaussian AR", "switching AR", "exponential", "steps", "bursts"]
BEHIND = -1.5  # dB


def cases():
    """Names, with the arguments of `make`."""
    for kind in scenarios.SOURCES:
        yield kind, {"kinds": [kind]}
        yield f"{kind}, 20 dB", {"kinds": [kind], "snr": 20}
    for kinds in (["laplace"], ["switching AR"], MIXED):
        name = kinds[0] if len(kinds) == 1 else "mixed"
        for count, samples in [(2, 500), (3, 1000), (8, 500), (16, 2000), (32, 30_000)]:
            yield (
                f"{name}, {count} x {samples}",
                {"kinds": kinds, "count": count, "samples": samples},
            )
        yield f"{name}, 4 x 1000000", {"kinds": kinds, "count": 4, "samples": 1_000_000}
        yield f"{name}, 64 x 50000", {"kinds": kinds, "count": 64, "samples": 50_000}
        yield f"{name}, condition 1000", {"kinds": kinds, "condition": 1000}
        yield f"{name}, condition 30, 30 dB", {"kinds": kinds, "condition": 30, "snr": 30}
        yield f"{name}, 5 dB", {"kinds": kinds, "snr": 5}
        yield f"{name}, 12 sensors, 15 dB", {"kinds": kinds, "sensors": 12, "snr": 15}
        for noise in ("unequal", "coloured"):
            yield f"{name}, {noise} noise", {"kinds": kinds, "snr": 15, "noise": noise}
    for noise in ("equal", "unequal", "coloured"):
        yield f"speech, {noise} noise", {"kinds": ["speech"], "snr": 20, "noise": noise}
    for count, samples in [(2, 4000), (2, 48_000), (10, 100_000)]:
        yield (
            f"speech, {count} x {samples}",
            {"kinds": ["speech"], "count": count, "samples": samples},
        )


def make(rng, data, kinds, count=6, samples=10_000, **mixing):
    if kinds == ["speech"]:
        sources = scenarios.clips(rng, data / "speech", count, samples)
    else:
        sources = scenarios.draw(rng, kinds, count, samples)
    return scenarios.mix(rng, sources, **mixing)


def peer_sirs(mixture):
    sirs = {}
    for name, unmix in peers.ALL.items():
        try:
            sirs[name] = mixture.sir(unmix(mixture.channels, mixture.mixing.shape[1]))
        except (ValueError, np.linalg.LinAlgError):
            sirs[name] = 0.0
    return sirs


def main():
    command = parser(__doc__)
    command.add_argument("--draws", type=int, default=3)
    command.add_argument("--cache", type=Path, help="a file that keeps the peers' results")
    command.add_argument(
        "--large", action="store_true", help="add 64 sources and 1,000,000 samples"
    )
    options = command.parse_args()
    warnings.simplefilter("ignore")
    program = Program(options.program)
    cache = (
        json.loads(options.cache.read_text()) if options.cache and options.cache.exists() else {}
    )
    margins, skipped = {}, 0
    print_header("Mixture", "unbraid, dB", "Best peer", "Its SIR", "Margin")
    for name, arguments in cases():
        large = arguments.get("count", 6) * arguments.get("samples", 10_000) > 2e6
        if options.only not in name or (large and not options.large):
            continue
        if arguments["kinds"] == ["speech"] and options.data is None:
            skipped += 1
            continue
        ours, theirs = [], []
        # Many sources average out by themselves, and take the peers minutes; few need more draws.
        count = arguments.get("count", 6)
        draws = 1 if count >= 32 else options.draws * (7 if count <= 3 else 1)
        for draw in range(draws):
            rng = np.random.default_rng([options.seed, draw, zlib.crc32(name.encode())])
            mixture = make(rng, options.data, **arguments)
            key = f"{name} {options.seed} {draw}"
            if key not in cache:
                cache[key] = peer_sirs(mixture)
            theirs.append(cache[key])
            ours.append(mixture.sir(program.unmixing(mixture.channels)))
        if options.cache:
            options.cache.write_text(json.dumps(cache))
        medians = {peer: np.median([sirs[peer] for sirs in theirs]) for peer in peers.ALL}
        best = max(medians, key=medians.get)
        margins[name] = np.median(ours) - medians[best]
        print_row(
            name, f"{np.median(ours):.1f}", best, f"{medians[best]:.1f}", f"{margins[name]:+.1f}"
        )
    behind = [name for name, margin in margins.items() if margin < BEHIND]
    print(f"\nMean margin {np.mean(list(margins.values())):+.1f} dB over {len(margins)} mixtures.")
    print(f"More than {-BEHIND} dB behind: {'; '.join(behind) or 'none'}.")
    print(f"{skipped} skipped for want of --data.")


if __name__ == "__main__":
    main()
