"""Each kind of model, through every command that takes one."""

import json
from pathlib import Path

import numpy as np
import pytest

RELEASED = Path(__file__).parent / "format-1"


@pytest.mark.parametrize(
    ("preset", "options", "least_sdr"),
    [
        ("snoussi", "--model factorial --sources 2 --states 4", 7),
        ("underdetermined", "--sources 3 --states 2", 7),
        ("correlated", "--model coupled", 25),
        ("same-spectrum", "--model coupled --format csv", 25),
    ],
)
def test_presets_come_apart(unbraid, preset, options, least_sdr):
    unbraid(f"simulate --preset {preset} -o truth")
    unbraid(f"separate truth/mixture.npy -o result --no-report {options}")
    score = unbraid.json("score truth result")["score"]
    assert score["sdr"] > least_sdr and score["state_accuracy"] > 0.5


def contains(new, old):
    """Later releases may add fields."""
    if isinstance(old, dict):
        return all(key in new and contains(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return new == old


@pytest.mark.parametrize("kind", ["independent", "factorial", "coupled"])
def test_format_1_opens_whole(unbraid, kind):
    """The files in format-1/ stand for users' saved models: never change them."""
    path = RELEASED / f"{kind}.json"
    unbraid(["simulate", path, "--samples", "3000", "-o", "."])
    assert contains(unbraid.load("model.json"), json.loads(path.read_text()))
    score = json.loads(unbraid(["score", ".", path, "--json"]).stdout)["score"]
    assert score["sdr"] > 6 and score["state_accuracy"] > 0.6


def test_combined_parts_split_a_total(unbraid):
    random = np.random.default_rng(0)

    def appliance(watts, dwell):
        on = np.cumsum(random.random(6000) < 1 / dwell) % 2
        return (watts * on + random.standard_normal(6000))[:, None]

    for name, part in {"fridge": appliance(100, 40), "kettle": appliance(730, 90)}.items():
        unbraid.save("part.npy", part)
        unbraid(f"fit part.npy --model factorial --sources 1 --states 2 -o {name}.json")
    parts = np.hstack([appliance(100, 40), appliance(730, 90), appliance(30, 200)])
    unbraid.save("total.npy", parts.sum(1, keepdims=True))
    assert "Source 1 is kettle.json" in unbraid("combine fridge.json kettle.json -o h.json").stderr
    unbraid.refuses("apply h.json total.npy -o s.npy", 1, "lacks sources[2].variances")
    unbraid("separate total.npy --init h.json --fix mixing,sources,mean -o out --no-report")
    assert (abs(unbraid.load("out/sources.npy") - parts).mean(0) < 5).all()

    unbraid.save("total.npy", parts[:, :2].sum(1, keepdims=True))
    unbraid("combine fridge.json kettle.json --no-residual -o h.json")
    unbraid("apply h.json total.npy -o s.npy")
    assert (abs(unbraid.load("s.npy") - parts[:, :2]).mean(0) < 5).all()


def test_factorial_clean_takes_out_the_posterior_mean(unbraid):
    unbraid("simulate --preset underdetermined -o .")
    unbraid("apply model.json mixture.npy -o s.npy")
    unbraid("clean model.json mixture.npy --remove 0-1 -o c.npy")
    removed = unbraid.load("s.npy")[:, :2] @ np.array(unbraid.load("model.json")["mixing"]).T[:2]
    np.testing.assert_allclose(
        unbraid.load("c.npy"), unbraid.load("mixture.npy") - removed, atol=1e-9
    )
