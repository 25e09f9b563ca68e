"""A recording that a limit on memory cannot hold gives what it gives without one."""

import resource

import numpy as np

SAMPLES = 1_000_000
LIMIT = (129 + 48) << 20  # BLAS's buffer, and less than the signal and the outputs take


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))


def test_a_fit_and_its_states_need_no_room_for_the_recording(unbraid, plain_build):
    rng = np.random.default_rng(0)
    loud = rng.integers(0, 2, (SAMPLES // 100, 12), np.int8).repeat(100, axis=0)
    sources = rng.standard_normal(loud.shape, np.float32) * (1 + 3 * loud)
    mixing = rng.standard_normal((12, 12), np.float32)
    channels = sources @ mixing.T
    channels[:3, 0] = channels[500_000:500_020, 1] = channels[700_000:701_000, 2] = np.nan
    unbraid.save("x.npy", channels)

    unbraid("fit x.npy -o m.json --states 2 --order 0", preexec_fn=limit_memory)
    gains = np.sort((unbraid.load("m.json")["unmixing"] @ mixing) ** 2)
    assert (gains[:, :-1].sum(axis=1) < 1e-4 * gains[:, -1]).all()

    apply = "apply m.json x.npy --states-out s{0}.npy --posteriors-out p{0}.npy"
    unbraid(apply.format(0))
    unbraid(apply.format(1), preexec_fn=limit_memory)
    states = unbraid.load("s1.npy")
    assert np.isnan(states).any(axis=1).sum() == 1003
    assert np.array_equal(states, unbraid.load("s0.npy"), equal_nan=True)
    whole, pieces = unbraid.load("p0.npy")[::7], unbraid.load("p1.npy")[::7]
    assert np.allclose(pieces, whole, rtol=0, atol=1e-4, equal_nan=True)
