import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from unbraid import Separator, load

# Of all the checks, only these assume that rows can be shuffled, and only one model minds.
SHUFFLING = {
    "check_methods_sample_order_invariance": "a posterior mean depends on the order of the rows",
    "check_methods_subset_invariance": "a posterior mean depends on the neighbouring rows",
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@estimator_checks.parametrize_with_checks(
    [
        Separator(),
        Separator(model="coupled"),
        Separator(2, "factorial", states=2, restarts=1, max_iter=5),
    ],
    expected_failed_checks=lambda separator: SHUFFLING if separator.model == "factorial" else {},
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_checks_of_names_that_check_estimator_leaves_out(check):
    check("Separator", Separator())


def test_attributes_mean_what_they_do_in_fastica(fitted, draw, worst_match):
    sources = fitted.transform(draw.mixture)
    assert worst_match(draw.sources, sources) > 0.999
    assert_allclose(sources, (draw.mixture - fitted.mean_) @ fitted.components_.T, atol=1e-10)
    assert_allclose(fitted.components_ @ fitted.mixing_, np.eye(3), atol=1e-10)
    assert_allclose(fitted.inverse_transform(sources), draw.mixture, atol=1e-10)
    assert fitted.n_components_ == 3


def test_a_change_to_an_attribute_fails_instead_of_doing_nothing(fitted):
    with pytest.raises(ValueError, match="read-only"):
        fitted.mixing_[:, 0] = 0
    with pytest.raises(AttributeError):
        fitted.mixing_ = np.eye(3)


def test_pipeline_passes_targets_and_lengths(draw):
    pipeline = make_pipeline(StandardScaler(), Separator(), LinearRegression())
    target = draw.sources[:, 0]
    pipeline.fit(draw.mixture, target, separator__lengths=[1000, 3000])
    assert pipeline.score(draw.mixture, target) > 0.999
    with pytest.raises(ValueError, match="segments hold 1001"):
        pipeline.fit(draw.mixture, target, separator__lengths=[1000, 1])


def test_grid_search_prefers_the_true_order(draw):
    separator = Separator(model="independent", states=2)
    search = GridSearchCV(separator, {"order": [0, 4]}, cv=TimeSeriesSplit(2))
    assert search.fit(draw.mixture).best_params_ == {"order": 4}


def test_clone_keeps_a_fitted_start(fitted, draw):
    twin = clone(Separator(init=fitted, fix="mixing,mean", max_iter=0))
    assert_allclose(twin.fit(draw.mixture).mixing_, fitted.mixing_)


def test_a_failed_fit_leaves_no_stale_model(draw):
    separator = Separator().fit(draw.mixture)
    with pytest.raises(ValueError, match="constant"):
        separator.fit(np.ones((100, 2)))
    with pytest.raises(NotFittedError):
        separator.transform(np.ones((100, 2)))


def test_data_frames_keep_their_names(draw, fitted):
    frame = pd.DataFrame(draw.mixture, index=np.arange(4000) / 4, columns=["Fz", "Cz", "µ"])
    separator = Separator(model="independent").set_output(transform="pandas")
    sources = separator.fit_transform(frame)
    assert separator.model_.channel_names == ["Fz", "Cz", "µ"]
    assert sources.index.equals(frame.index)
    assert_array_equal(sources, fitted.transform(draw.mixture))
    pd.testing.assert_frame_equal(separator.clean(frame), frame)
    with pytest.raises(ValueError, match="same order"):
        separator.clean(frame[["Cz", "Fz", "µ"]], 0)
    with pytest.raises(ValueError, match="another order"):
        Separator(init=separator).fit(frame[["Cz", "Fz", "µ"]])


@pytest.mark.filterwarnings("error")
def test_names_given_to_an_array_or_read_from_a_file_bind_frames(draw):
    named = Separator().fit(draw.mixture, channel_names=["a", "b", "c"])
    for separator in (named, load(named.model_.to_dict())):
        sources = separator.transform(pd.DataFrame(draw.mixture, columns=list("abc")))
        assert_array_equal(separator.transform(draw.mixture), sources)
        with pytest.raises(ValueError, match="same order"):
            separator.transform(pd.DataFrame(draw.mixture, columns=list("bac")))
