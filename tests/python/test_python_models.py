import copy
import html
import pickle
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from unbraid import Separator, combine, load, preset
from unbraid._native import ffi
from unbraid._settings import Settings

quietly = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_every_setting_of_the_library_has_a_parameter():
    """Fails when the header gains a setting that Python does not pass."""
    unusual = Separator(2, "coupled", states=2, order=1, algorithm="em", anneal=True, noise="full")
    unusual.set_params(innovations="full", noise_correction=True, max_iter=1, tol=1, restarts=2)
    unusual.set_params(init={}, fix="mean", highpass=1, random_state=1, threads=3)
    unusual.set_params(structure="time", dereverberate=True)
    passed, default = Settings(unusual), Settings(Separator())
    passed.add_fitting(unusual)
    fields = [name for name, _ in ffi.typeof("unbraid_settings").fields]
    same = {name for name in fields if getattr(passed.c, name) == getattr(default.c, name)}
    assert same == {"progress", "progress_context"}


@quietly
@pytest.mark.parametrize(
    ("name", "parameters", "options"),
    [
        ("demo", {}, ""),
        (
            "demo",
            {"model": "independent", "states": [2, 3], "order": 2, "noise_correction": True},
            "--model independent --states 2,3 --order 2 --noise-correction on",
        ),
        (
            "switching",
            {"rate": 100, "highpass": 2, "max_iter": 3, "tol": 0, "n_components": 1},
            "--rate 100 --highpass 2 --iterations 3 --tolerance 0 --sources 1",
        ),
        (
            "correlated",
            {"model": "coupled", "innovations": "full", "states": 2},
            "--model coupled --innovations full --states 2",
        ),
        (
            "snoussi",
            {"algorithm": "gibbs", "states": 2, "n_components": 2, "noise": "diagonal"},
            "--algorithm gibbs --states 2 --sources 2 --noise diagonal",
        ),
    ],
)
def test_python_and_the_command_line_agree(unbraid, name, parameters, options):
    unbraid(f"simulate --preset {name} --sources 2 --samples 1500 --seed 5 -o truth")
    values = preset(name, n_components=2, random_state=5).sample(1500).mixture
    assert_allclose(values, unbraid.load("truth/mixture.npy"), rtol=1e-6)
    unbraid.save("x.npy", values)
    unbraid(f"fit x.npy {options} --seed 7 -o program.json")
    separator = Separator(**parameters, random_state=7).fit(values)
    separator.save(unbraid.folder / "python.json")
    ours, theirs = unbraid.load("python.json"), unbraid.load("program.json")
    assert ours["mixing"] == theirs["mixing"]
    assert ours["sources"] == theirs["sources"]

    unbraid("apply python.json x.npy -o s.npy --states-out z.npy --posteriors-out p.npy")
    loaded = load(unbraid.folder / "program.json")
    assert_allclose(loaded.transform(values), unbraid.load("s.npy"), atol=1e-5)
    assert_allclose(loaded.posteriors(values), unbraid.load("p.npy"), atol=1e-5)
    assert_array_equal(loaded.decode(values), unbraid.load("z.npy"))


@quietly
@pytest.mark.parametrize("model", ["independent", "factorial", "coupled"])
def test_attributes_are_those_of_the_model_file(model):
    values = preset("levels", n_components=2, n_channels=3).sample(800).mixture
    separator = Separator(2, model, states=2, restarts=1).fit(values)
    found, file = separator.model_, separator.model_.to_dict()
    assert (found.kind, found.n_samples) == (file["model"], file["fit"]["samples"])
    for name in ("mean", "mixing", "unmixing", "noise_covariance", "covariances"):
        assert_array_equal(getattr(found, name), file.get(name))
    for name, value in file["fit"].items():
        if name != "samples" and None not in np.ravel(value):
            assert_array_equal(getattr(found, name), value)
    chains = [file["shared_chain"]] if model == "coupled" else file["sources"]
    assert [c.transitions.tolist() for c in found.chains] == [c["transitions"] for c in chains]
    for source, written in zip(found.sources, file["sources"], strict=True):
        assert source.variances.tolist() == written["variances"]
        assert source.filters[0].tolist() == written.get("filters", [written.get("filter", [])])[0]
    assert separator.decode(values).shape == (800, len(chains))
    history = max(source.filters.shape[1] for source in found.sources)
    assert_allclose(separator.posteriors(values)[history:].sum(axis=1), len(chains), rtol=1e-5)

    for twin in (pickle.loads(pickle.dumps(separator)), copy.deepcopy(separator), load(file)):
        assert twin.model_.to_json() == found.to_json()
        assert_array_equal(twin.transform(values), separator.transform(values))


def test_a_hand_written_model_against_enumeration():
    moves, means = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([-1.0, 1.0])
    source = {"transitions": moves, "means": means, "variances": [1, 1]}
    separator = load({"mixing": [[1]], "sources": [source]})
    values = np.array([0.3, -1.2, 0.1, 2.0, 0.4, -0.6])
    paths = np.array(list(product(range(2), repeat=6)))
    chances = 0.5 * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    chances *= norm.pdf(values, means[paths]).prod(axis=1)
    assert separator.score(values[:, None]) == pytest.approx(np.log(chances.sum()), rel=1e-5)
    assert_array_equal(separator.decode(values[:, None])[:, 0], paths[chances.argmax()])
    expected = chances @ paths / chances.sum()
    assert_allclose(separator.posteriors(values[:, None])[:, 1], expected, atol=1e-5)


@quietly
def test_combined_models_split_a_sum(worst_match):
    def appliance(level, stay):
        moves = [[stay, 1 - stay], [1 - stay, stay]]
        source = {"transitions": moves, "means": [0, level], "variances": [0.01, 0.01]}
        return load({"mixing": [[1]], "noise_covariance": [[0.01]], "sources": [source]})

    meters = [appliance(5, 0.95).sample(1000, 1).mixture, appliance(2, 0.9).sample(1000, 2).mixture]
    parts = [Separator(1, "factorial", states=2).fit(meter) for meter in meters]
    assert worst_match(np.hstack(meters), load(combine(parts)).transform(sum(meters))) > 0.98
    rest = Separator(init=combine(parts, residual=True), fix=("mixing", "sources", "mean"))
    assert rest.fit(sum(meters)).n_components_ == 3


def test_seeds(fitted):
    def drawn(seed):
        return fitted.sample(20, seed).mixture.tobytes()

    assert drawn(None) == drawn(0) != drawn(1)
    assert drawn(np.random.default_rng(3)) == drawn(np.random.default_rng(3))
    shared = np.random.RandomState(3)
    assert drawn(shared) != drawn(shared)


def test_not_converging_warns(draw):
    with pytest.warns(ConvergenceWarning, match="iteration limit after 2 iterations"):
        Separator(max_iter=2, tol=0).fit(draw.mixture)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "ica"}, "model must be one of auto, independent"),
        ({"n_components": -1}, "n_components must be a whole number"),
        ({"n_components": 2**32 + 2}, "n_components must be a whole number"),
        ({"n_components": 0.9}, "n_components must be a whole number"),
        ({"states": [2, 99]}, "states must be from 1 to 32, not 99"),
        ({"tol": -1}, "tol must be a number"),
        ({"highpass": 1}, "rate"),
        ({"fix": ["weights"]}, "fix must be one of"),
        ({"noise_correction": "off"}, "True or False"),
        ({"init": {"mixng": [[1]]}}, "mixng"),
        ({"init": Separator()}, "not a fitted Separator"),
        ({"model": "coupled", "n_components": 4}, "only the factorial model"),
    ],
)
def test_bad_parameters(draw, parameters, cause):
    with pytest.raises(ValueError, match=cause):
        Separator(**parameters).fit(draw.mixture)


def test_saving_harms_nothing(fitted, tmp_path, monkeypatch):
    path, link = tmp_path / "model.json", tmp_path / "link.json"
    path.write_text("{")
    path.chmod(0o600)
    link.symlink_to(path)
    with pytest.raises(ValueError, match=r"model\.json"):
        load(path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full_disk)
        with pytest.raises(OSError, match=r"No space.*model\.json"):
            fitted.save(path)
    assert path.read_text() == "{"
    fitted.save(link)
    assert path.read_text() == fitted.model_.to_json()
    assert path.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [link, path]


def test_the_report_shows_inline(draw, tmp_path):
    frame = pd.DataFrame(draw.mixture, columns=["Left", "Right", '"><b>Back'])
    separator = Separator(rate=100).fit(frame)
    blinks = pd.Series(draw.sources[:, 0], name="Blinks")
    report = separator.report(frame, title="Trial 7", references=blinks, positions=np.eye(3))
    for expected in ("Trial 7", "Right", "Blinks"):
        assert expected in report.html
    assert "<b>Back" not in report.html
    inline = re.fullmatch(r'<iframe srcdoc="([^"<]*)"[^<]*></iframe>', report._repr_html_())
    assert html.unescape(inline[1]) == report.html
    assert len(repr(report)) < 100
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == report.html
    with pytest.raises(ValueError, match="samples"):
        separator.report(frame, references=blinks[:10])
