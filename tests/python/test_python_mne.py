import matplotlib
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from unbraid import Separator, load, preset
from unbraid.mne import clean, fit_ica, to_ica

matplotlib.use("agg")
mne.set_log_level("error")

NAMES = ["Fp1", "Fp2", "F7", "F8", "C3", "C4", "O1", "O2"]
SAMPLES, RATE = 6000, 100
BLINK = np.array([1, 0.9, 0.5, 0.4, 0.1, 0.15, 0.02, 0.03]) * 1e-4


@pytest.fixture(scope="module")
def sources():
    """Blinks, and seven others."""
    rng = np.random.default_rng(0)
    blinks = np.convolve(rng.random(SAMPLES) < 0.005, np.hanning(30), "same")
    others = preset("switching", n_components=7).sample(SAMPLES).sources
    return np.column_stack([blinks + 0.01 * rng.normal(size=SAMPLES), others])


@pytest.fixture
def raw(sources):
    patterns = np.random.default_rng(1).normal(size=(8, 7)) * 1e-5
    eeg = np.column_stack([BLINK, patterns]) @ sources.T + 2e-5
    info = mne.create_info([*NAMES, "EOG", "STI"], RATE, ["eeg"] * 8 + ["eog", "stim"])
    values = np.vstack([eeg, sources[:, 0] * 1e-4, np.zeros(SAMPLES)])
    return mne.io.RawArray(values, info, first_samp=700).set_montage("easycap-M1")


@pytest.fixture
def seen(monkeypatch):
    """What the Separator is given."""
    given = {}
    fit = Separator.fit

    def spy(self, values, **options):
        given.update(options, values=values.copy(), lengths=options["lengths"].tolist())
        return fit(self, values, **options)

    monkeypatch.setattr(Separator, "fit", spy)
    return given


def at_the_level_of(recorded, cleaned):
    """Separator.clean keeps each channel's baseline, which ICA.apply shifts."""
    return cleaned + (recorded - cleaned).mean(axis=1, keepdims=True)


def without_source(ica, recorded, index):
    """What MNE must give: the recording less one source, as the separator unmixes it."""
    separator = ica.separator_
    source = separator.components_[index] @ (recorded - separator.mean_[:, None])
    return recorded - np.outer(separator.mixing_[:, index], source)


def sources_of(ica, raw):
    return ica.get_sources(raw).get_data().T


def test_removing_blinks(raw, sources, worst_match, tmp_path):
    before = raw.get_data().copy()
    ica = fit_ica(raw)
    assert_array_equal(raw.get_data(), before)
    assert type(ica) is mne.preprocessing.ICA
    assert ica.ch_names == NAMES
    assert "unbraid" in repr(ica)
    assert np.ptp(ica.pre_whitener_) == 0
    assert worst_match(sources, sources_of(ica, raw)) > 0.99

    ica.exclude, _ = ica.find_bads_eog(raw, measure="correlation", threshold=0.9)
    assert len(ica.exclude) == 1
    cleaned = ica.apply(raw.copy()).get_data()
    blinks = np.outer(BLINK, sources[:, 0])
    assert (cleaned[:8] - (before[:8] - blinks)).std(axis=1).max() < 0.05 * blinks[0].std()
    assert_array_equal(cleaned[8:], before[8:])
    own = ica.separator_.clean(before[:8].T, ica.exclude).T
    assert_allclose(at_the_level_of(before[:8], cleaned[:8]), own, atol=1e-14)
    assert_allclose(cleaned[:8], without_source(ica, before[:8], ica.exclude[0]), atol=1e-14)
    assert len(ica.plot_components(show=False).axes) == 8

    ica.save(tmp_path / "eeg-ica.fif")
    read = mne.preprocessing.read_ica(tmp_path / "eeg-ica.fif")
    assert_allclose(read.apply(raw.copy()).get_data(), cleaned, atol=1e-14)


@pytest.mark.parametrize("count", [1, 3])
def test_fewer_sources_leave_the_rest_alone(raw, count):
    ica = fit_ica(raw, count)
    assert ica.n_components_ == count
    assert_allclose(ica.pca_components_ @ ica.pca_components_.T, np.eye(8), atol=1e-12)
    assert_allclose(ica.apply(raw.copy()).get_data(), raw.get_data(), atol=1e-14)
    assert_allclose(
        sources_of(ica, raw), ica.separator_.transform(raw.get_data("eeg").T), atol=1e-6
    )


def test_a_share_of_the_variance_counts_as_in_mne(raw):
    theirs = mne.preprocessing.ICA(0.9, random_state=0).fit(raw)
    ours = fit_ica(raw, 0.9, highpass=0)
    assert ours.n_components_ == theirs.n_components_
    shares = [i.pca_explained_variance_ / i.pca_explained_variance_.sum() for i in (ours, theirs)]
    assert_allclose(*shares, atol=1e-3)


@pytest.mark.parametrize("projection", [False, True])
@pytest.mark.parametrize("bads", [[], ["C3"]])
def test_average_reference_and_bad_channels(raw, projection, bads):
    raw.set_eeg_reference(projection=projection).apply_proj()
    raw.info["bads"] = bads
    ica = fit_ica(raw)
    assert ica.ch_names == [name for name in NAMES if name not in bads]
    # ICA projects its own channels again, which costs the seven good ones a rank.
    assert ica.n_components_ == (6 if projection and bads else 7)
    assert_allclose(sources_of(ica, raw).std(axis=0), 1, atol=0.35)
    if not bads:
        assert_allclose(ica.apply(raw.copy(), exclude=[0]).get_data("eeg").sum(0), 0, atol=1e-12)


def test_picks_in_any_order(raw):
    ica = fit_ica(raw, picks=["O1", "Fp1", "C3"])
    assert ica.ch_names == ["Fp1", "C3", "O1"]
    expected = ica.separator_.clean(raw.get_data(ica.ch_names).T, 0).T
    applied = ica.apply(raw.copy(), exclude=[0]).get_data(ica.ch_names)
    assert_allclose(at_the_level_of(raw.get_data(ica.ch_names), applied), expected, atol=1e-14)
    assert_allclose(applied, without_source(ica, raw.get_data(ica.ch_names), 0), atol=1e-14)


@pytest.mark.parametrize("count", [None, 4])
def test_mixed_channel_types(sources, worst_match, count):
    units = np.repeat([1e-5, 1e-13, 4e-12], [3, 3, 2])[:, None]
    mixing = np.random.default_rng(2).normal(size=(8, 8)) * [1, 1, 1, 1, 0.01, 0.01, 0.01, 0.01]
    info = mne.create_info(8, RATE, ["eeg"] * 3 + ["mag"] * 3 + ["grad"] * 2)
    raw = mne.io.RawArray(units * mixing @ (sources / sources.std(axis=0)).T, info)
    before = raw.get_data().copy()
    ica = fit_ica(raw, count)
    assert_array_equal(raw.get_data(), before)
    assert len(np.unique(ica.pre_whitener_)) == 3
    found = sources_of(ica, raw)
    assert worst_match(sources[:, :count], found) > 0.99
    assert_allclose(found, ica.separator_.transform(raw.get_data().T), atol=1e-6)
    assert_allclose(ica.apply(raw.copy()).get_data() / units, raw.get_data() / units, atol=1e-9)


def test_annotations(raw, seen):
    kinds = ["BAD_motion", "EDGE boundary", "stimulus", "BAD boundary", "boundary"]
    raw.set_annotations(mne.Annotations([10, 20, 25, 30, 45], [5, 0, 1, 0, 0], kinds))
    ica = fit_ica(raw)
    assert_array_equal(seen["unusable"], np.isnan(raw.get_data(0, reject_by_annotation="NaN")[0]))
    assert seen["lengths"] == [2000, 1000, 1500, 1500]
    assert ica.n_samples_ <= SAMPLES - 500

    fit_ica(raw, start=1100, stop=40.0, decim=2, reject_by_annotation=False)
    assert_array_equal(seen["values"].T, raw.get_data("eeg")[:, 1100:4000:2])
    assert seen["lengths"] == [450, 500, 500]
    assert not seen["unusable"].any()


def test_rejection_by_amplitude_is_as_in_mne(raw, seen):
    reject = {"eeg": np.quantile(np.ptp(raw.get_data("eeg").reshape(8, -1, 200), axis=2), 0.97)}
    theirs = mne.preprocessing.ICA(2, random_state=0).fit(raw, reject=reject)
    assert fit_ica(raw, reject=reject).reject_ == reject
    dropped = [index for span in theirs.drop_inds_ for index in range(*span)]
    assert np.flatnonzero(seen["unusable"]).tolist() == dropped != []


def test_epochs_are_segments(raw, sources, seen, worst_match):
    epochs = mne.make_fixed_length_epochs(raw, 2, preload=True).drop([3])
    before = epochs.get_data(copy=True)
    ica = fit_ica(epochs)
    assert seen["lengths"] == [200] * 29
    assert_array_equal(seen["values"].T, np.hstack(before[:, :8]))
    assert worst_match(sources, sources_of(ica, raw)) > 0.99
    assert_allclose(ica.apply(epochs).get_data(), before, atol=1e-14)


def test_only_unfiltered_electrophysiology_is_high_passed(raw):
    assert fit_ica(raw, 2).separator_.model_.highpass == 1
    assert fit_ica(raw.copy().filter(2, None), 2).separator_.model_.highpass is None
    blood = mne.io.RawArray(raw.get_data("eeg"), mne.create_info(8, RATE, "hbo"))
    assert fit_ica(blood, 2).separator_.model_.highpass is None


def test_refusals(raw):
    with pytest.raises(TypeError, match="Raw or Epochs"):
        fit_ica(raw.get_data())
    with pytest.raises(ValueError, match="more sources than channels"):
        fit_ica(raw, 3, picks=[0, 1])
    with pytest.raises(ValueError, match="channel types"):
        fit_ica(raw, reject={"EEG": 1e-4})
    with pytest.raises(ValueError, match="nothing to fit"):
        fit_ica(raw.set_annotations(mne.Annotations(0, 60, "bad")))


def test_the_offsets_of_unfiltered_data_do_not_reach_filtered_data(raw):
    raw.apply_function(lambda eeg: eeg + np.linspace(-0.03, 0.02, 8)[:, None], channel_wise=False)
    ica = fit_ica(raw)
    filtered = raw.copy().filter(1, None)
    cleaned = ica.apply(filtered.copy(), exclude=[0, 1])
    assert np.abs(cleaned.get_data("eeg").mean(axis=1)).max() < 1e-6
    assert ica.get_explained_variance_ratio(filtered)["eeg"] == pytest.approx(1)


def test_a_share_of_the_variance_is_counted_after_the_high_pass(raw):
    drift = np.outer(BLINK[::-1], np.linspace(-20, 20, SAMPLES))
    raw.apply_function(lambda eeg: eeg + drift, channel_wise=False)
    theirs = mne.preprocessing.ICA(0.99, random_state=0).fit(raw.copy().filter(1, None))
    assert fit_ica(raw, 0.99).n_components_ == theirs.n_components_ > 3


def test_thresholds_of_any_kind_and_tstep(raw, seen, tmp_path):
    spreads = np.ptp(raw.get_data("eeg").reshape(8, -1, 50), axis=2).max(axis=0)
    limit = np.float32(np.quantile(spreads, 0.9))
    for threshold in (limit, lambda eeg: (np.ptp(eeg, axis=1).max() > limit, "large")):
        ica = fit_ica(raw, 2, reject={"eeg": threshold}, tstep=0.5)
        assert_array_equal(seen["unusable"], np.repeat(spreads > limit, 50))
        ica.save(tmp_path / "eeg-ica.fif", overwrite=True)


def test_a_noise_covariance_chooses_the_components_as_in_mne(raw, tmp_path):
    deviations = np.geomspace(1e-6, 1e-4, 8)
    noise = mne.Covariance(np.diag(deviations**2) + 5e-13, NAMES, [], [], 1000)
    theirs = mne.preprocessing.ICA(3, noise_cov=noise, random_state=0).fit(raw)
    ours = fit_ica(raw, 3, noise_cov=noise, highpass=0)
    ours.save(tmp_path / "eeg-ica.fif")
    expected = theirs.apply(raw.copy(), exclude=[0, 1, 2]).get_data()
    for ica in (ours, mne.preprocessing.read_ica(tmp_path / "eeg-ica.fif")):
        assert_allclose(ica.apply(raw.copy(), exclude=[0, 1, 2]).get_data(), expected, atol=1e-7)
    assert_allclose(
        sources_of(ours, raw), ours.separator_.transform(raw.get_data("eeg").T), atol=1e-6
    )


def test_the_fit_tells_its_doubts_and_labels(raw):
    with pytest.warns(RuntimeWarning, match="too few for"):
        fit_ica(raw, stop=60, verbose="warning")
    with mne.utils.catch_logging() as log:
        ica = fit_ica(raw, verbose=True)
    (blinks,) = ica.labels_["eog"]
    assert ica.find_bads_eog(raw, measure="correlation", threshold=0.9)[0] == [blinks]
    assert f"Component {blinks}: eyes" in log.getvalue()


@pytest.fixture
def in_microvolts(raw, unbraid):
    """model.json, from the command line on an EDF file with the channels in another order."""
    mne.export.export_raw(unbraid.folder / "x.edf", raw.copy().pick(NAMES[::-1]))
    unbraid("fit x.edf -o model.json")
    unbraid("clean model.json x.edf --remove eyes -o y.vhdr")
    return unbraid.folder / "model.json", mne.io.read_raw(unbraid.folder / "y.vhdr").get_data(NAMES)


def test_a_model_from_the_command_line_comes_in_volts(raw, in_microvolts):
    path, expected = in_microvolts
    ica = to_ica(path, raw.info)
    assert ica.ch_names == NAMES
    assert_allclose(sources_of(ica, raw.copy().filter(1, None)).std(axis=0), 1, atol=0.3)
    cleaned = ica.apply(raw.copy(), exclude=ica.labels_["eog"])
    for result in (cleaned, clean(path, raw, "eyes")):
        assert np.ptp(result.get_data(NAMES) - expected, axis=1).max() < 1e-7
    reordered = raw.copy().reorder_channels(NAMES[::-1])
    held = fit_ica(reordered, init=path, fix="mixing").separator_
    assert_allclose(held.mixing_, load(path).mixing_ * 1e-6)


def test_a_model_without_units_is_told_them_or_goes_by_its_size(raw, in_microvolts):
    content = load(in_microvolts[0]).model_.to_dict()
    expected = sources_of(to_ica(content, raw.info), raw)
    del content["channel_units"]
    assert_allclose(sources_of(to_ica(content, raw.info, units="uV"), raw), expected)
    with pytest.warns(RuntimeWarning, match="taken to be in uV"):
        assert_allclose(sources_of(to_ica(content, raw.info), raw), expected)
    with pytest.raises(ValueError, match=r"lacks the model's channels \['O1'\]"):
        to_ica(content, raw.copy().drop_channels("O1").info)


def test_cleaning_raw_and_epochs_where_active(raw, sources):
    ica = fit_ica(raw, picks=[*NAMES, "EOG"], n_components=8)
    cleaned = clean(ica, raw, "eyes", when="active").get_data()
    assert_array_equal(cleaned[8:], raw.get_data()[8:])
    change = (raw.get_data() - cleaned)[0]
    assert (change == 0).mean() > 0.6
    assert np.std(change - BLINK[0] * sources[:, 0]) < 0.15 * np.std(change)
    found = ica.separator_.artefacts(raw.get_data(ica.ch_names).T, "eyes")
    assert (found.states[sources[:, 0] > 0.5, 0] == 1).all()
    assert_allclose(
        found.waveforms[:, 0] * ica.separator_.mixing_[0, ica.labels_["eog"][0]], change, atol=1e-12
    )

    epochs = mne.make_fixed_length_epochs(raw, 3, preload=True)
    joined = np.hstack(clean(ica, epochs, "eyes", when="active").get_data())
    assert np.std((raw.get_data() - joined)[0] - change) < 0.3 * np.std(change)
