"""Appliances learnt alone, and found again in their sum."""

import numpy as np
import pytest

from unbraid import Separator, combine


def test_python_gives_energy_by_name():
    rng = np.random.default_rng(0)

    def meter(watts, stay):
        on = np.cumsum(rng.random(1500) < 1 / stay) % 2
        return (watts * on + 5 + rng.normal(0, 1, 1500))[:, None]

    kinds = {"fridge": (120, 30), "oven": (2000, 80)}
    alone = {"model": "factorial", "n_components": 1, "restarts": 2}
    parts = {name: Separator(**alone).fit(meter(*kind)) for name, kind in kinds.items()}
    truth = {name: meter(*kind) for name, kind in kinds.items()}
    truth["rest"] = meter(430, 200) + 300
    total = sum(truth.values())
    home = combine(parts, residual=True)
    split = Separator(init=home, fix=("mixing", "sources", "mean"), rate=1 / 60).fit(total)
    shares = split.shares(total)
    assert list(shares) == list(truth)
    for name, watts in truth.items():
        assert shares[name].energy == pytest.approx(watts.sum() / 60, rel=0.02)
        assert shares[name].mean == pytest.approx(watts.mean(), rel=0.02)
