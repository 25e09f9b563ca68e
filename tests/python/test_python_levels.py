"""Baselines of files, and the plain jobs of a hidden Markov model."""

import numpy as np
import pytest

import unbraid
from unbraid import Separator

SAMPLES = 6000


def mixed(seed):
    rng = np.random.default_rng(seed)
    sources = rng.laplace(size=(SAMPLES, 3))
    return sources, sources @ (np.eye(3) + 0.4 * rng.standard_normal((3, 3)))


def sticky_path(rng, states):
    return np.repeat(rng.integers(states, size=SAMPLES // 40), 40)


def share_right(found, truth):
    """With each found state standing for the true one that it mostly is."""
    return sum(np.bincount(truth[found == k]).max() for k in np.unique(found)) / len(truth)


def test_each_file_has_its_own_baseline(tmp_path):
    sources, channels = mixed(0)
    lengths = [2500, SAMPLES - 2500]
    channels += np.repeat([[40, -10, 5], [-3, 20, 60]], lengths, axis=0)
    Separator().fit(channels, lengths).save(tmp_path / "model.json")
    separator = unbraid.load(tmp_path / "model.json")
    found = separator.transform(channels, lengths)
    assert abs(np.corrcoef(found.T, sources.T)[:3, 3:]).max(1).min() > 0.995
    cleaned = separator.clean(channels, [0, 1], lengths=lengths)
    for part in (slice(2500), slice(2500, None)):
        np.testing.assert_allclose(cleaned[part].mean(0), channels[part].mean(0))


def test_clean_keeps_the_baseline_of_unfiltered_data():
    channels = mixed(1)[1]
    separator = Separator().fit(channels)
    offset = np.array([3000, -500, 80])
    expected = separator.clean(channels, [0]) + offset
    np.testing.assert_allclose(separator.clean(channels + offset, [0]), expected, atol=1e-8)


def test_an_excerpt_is_cleaned_as_the_whole_is():
    channels = mixed(2)[1]
    separator = Separator().fit(channels)
    np.testing.assert_allclose(
        separator.clean(channels[:300], [1]), separator.clean(channels, [1])[:300], atol=1e-12
    )


def test_segments_at_one_level_share_the_mean():
    channels = mixed(3)[1]
    separator = Separator().fit(channels, [2000] * 3)
    expected = (channels - separator.mean_) @ separator.components_.T
    np.testing.assert_allclose(separator.transform(channels, [2000] * 3), expected, atol=1e-12)


@pytest.mark.parametrize("appliances", [1, 3])
def test_off_is_a_state_and_no_dropout(appliances):
    rng = np.random.default_rng(4)
    on = np.column_stack([sticky_path(rng, 2) for _ in range(appliances)])
    readings = np.round(on * rng.normal(120, 2, on.shape))
    separator = Separator().fit(readings)
    assert not any("Left" in note for note in separator.model_.notes)
    states = separator.decode(readings)
    for truth in on.T:
        assert max(share_right(found, truth) for found in states.T) > 0.99


@pytest.mark.parametrize("seed", range(16))
def test_bursty_binary_channels_keep_their_samples(seed):
    rng = np.random.default_rng(seed)
    bursts = (sticky_path(rng, 4) == 0)[:, None] * rng.integers(2, size=(SAMPLES, 2))
    assert not any("Left" in note for note in Separator().fit(bursts).model_.notes)


@pytest.mark.parametrize("count", [4, 5])
def test_clear_levels_are_states(count):
    rng = np.random.default_rng(count)
    path = sticky_path(rng, count)
    readings = (3 * path + rng.standard_normal(SAMPLES))[:, None]
    found = Separator().fit(readings).decode(readings)[:, 0]
    assert found.max() + 1 == count
    assert share_right(found, path) > 0.99


def test_regimes_have_means_only_where_they_differ_in_them(tmp_path):
    rng = np.random.default_rng(6)
    path, noise = sticky_path(rng, 3), rng.standard_normal((SAMPLES, 2))
    channels = np.array([[0, 0], [3, 0], [0, 3]])[path] + noise
    Separator(model="coupled", states=3, order=0).fit(channels).save(tmp_path / "model.json")
    separator = unbraid.load(tmp_path / "model.json")
    assert share_right(separator.decode(channels)[:, 0], path) > 0.99
    means = separator.inverse_transform(separator.model_.shared_means)
    np.testing.assert_allclose(np.sort(means, axis=0), [[0, 0], [0, 0], [3, 3]], atol=0.15)
    loud = np.array([[1, 1], [4, 1], [1, 4]])[path] * noise
    assert Separator(model="coupled", states=3, order=0).fit(loud).model_.shared_means is None


def test_the_chain_runs_through_short_gaps():
    rng = np.random.default_rng(7)
    path = sticky_path(rng, 2)
    readings = (3 * path + rng.standard_normal(SAMPLES))[:, None]
    readings[1::3] = readings[3000:3100] = np.nan
    separator = Separator(states=2, order=0).fit(readings)
    assert separator.model_.sources[0].transitions.diagonal().min() > 0.97
    states, posteriors = separator.decode(readings)[:, 0], separator.posteriors(readings)
    known = states >= 0
    assert list(np.flatnonzero(~known)) == list(range(3000, 3101))
    assert share_right(states[known], path[known]) > 0.98
    np.testing.assert_allclose(posteriors[known].sum(1), 1)
