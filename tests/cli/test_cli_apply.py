"""apply, clean and model files, against NumPy."""

import json

import numpy as np
import pytest

MIXING = np.array([[2.0, 1.0], [-1.0, 3.0]])
MEAN = np.array([10.0, -5.0])


def test_a_matrix_is_enough_of_a_model(unbraid):
    x = np.random.default_rng(0).standard_normal((100, 2))
    unbraid.save("x.npy", x)
    for model in ({"mixing": MIXING}, {"unmixing": np.linalg.inv(MIXING)}):
        unbraid.save("m.json", model)
        unbraid("apply m.json x.npy -o s.npy")
        np.testing.assert_allclose(unbraid.load("s.npy") @ MIXING.T, x, atol=1e-12)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_blocks_join_up(unbraid, dtype):
    x = (100 * np.random.default_rng(0).standard_normal((2**19 + 1, 2)) + MEAN).astype(dtype)
    sources = np.linalg.solve(MIXING, (x - MEAN).T).T
    unbraid.save("x.npy", x)
    unbraid.save("m.json", {"mixing": MIXING, "mean": MEAN})
    unbraid("apply m.json x.npy -o s.npy")
    np.testing.assert_allclose(unbraid.load("s.npy"), sources, atol=1e-4)
    for choice in ("--remove 1", "--keep 0"):
        unbraid(f"clean m.json x.npy {choice} -o c.npy")
        expected = MEAN + np.outer(sources[:, 0], MIXING[:, 0])
        np.testing.assert_allclose(unbraid.load("c.npy"), expected, atol=1e-4)
    unbraid("clean m.json x.npy -o c.npy")
    assert np.array_equal(unbraid.load("c.npy"), x)


def test_states_and_posteriors_keep_the_time_axis(unbraid, mixture):
    mixture[100:200, 2] = mixture[300:303, 1] = np.nan
    unbraid.save("x.npy", mixture)
    unbraid("apply model.json x.npy -o s.npy --states-out k.npy --posteriors-out p.npy")
    missing = np.isnan(mixture).any(1)
    sources, states, posteriors = (unbraid.load(f"{name}.npy") for name in "skp")
    assert np.array_equal(np.isnan(sources).all(1), missing)
    missing[300:303] = False  # the chains run through a short gap
    assert np.array_equal(np.isnan(states).all(1), missing)
    assert np.isnan(posteriors[missing]).all()
    missing[:4] = missing[200:204] = True  # the history of the filters
    assert (states == unbraid.load("states.npy"))[~missing].mean() > 0.95
    sums = np.add.reduceat(posteriors[~missing], [0, 3, 6, 9], axis=1)
    np.testing.assert_allclose(sums, 1, atol=1e-4)


def test_clean_matches_names_and_carries_the_rest(unbraid):
    x = np.random.default_rng(0).standard_normal((200, 3))
    time = np.arange(200) / 100
    unbraid.save_table("x.csv", "time,b,other,a", np.column_stack([time, x[:, [1, 2, 0]]]))
    unbraid.save("m.json", {"channel_names": ["a", "b"], "mixing": MIXING})
    assert unbraid.json("clean m.json x.csv --remove 0 -o c.csv")["removed"] == [0]
    cleaned = unbraid.load_table("c.csv")
    kept = np.linalg.solve(MIXING, x[:, :2].T)[1]
    assert cleaned.dtype.names == ("time", "b", "other", "a")
    for name, expected in {"time": time, "a": kept, "b": 3 * kept, "other": x[:, 2]}.items():
        np.testing.assert_allclose(cleaned[name], expected, atol=1e-9)


def test_models_that_do_not_serve_are_refused(unbraid, mixture):
    (unbraid.folder / "empty.json").touch()
    (unbraid.folder / "cut.json").write_text((unbraid.folder / "model.json").read_text()[:300])
    unbraid.save("two.json", {"mixing": MIXING})
    unbraid.save("sum.json", {"sources": [{"transitions": [[0.5, 0.4], [0, 1]]}]})
    for model, cause in {
        "absent.json": "cannot read absent.json",
        "empty.json": "empty.json is empty",
        "cut.json": "cut.json: not valid JSON at line",
        "states.npy": "states.npy is not a model",
        "two.json": "channels",
        "sum.json": "sum.json: sources[0].transitions: row 0 must sum to 1",
    }.items():
        unbraid.refuses(f"apply {model} x.npy -o s.npy", 1, cause)
        unbraid.refuses(f"fit x.npy --init {model} -o m.json", 1, cause)


def test_names_cannot_steer_the_terminal(unbraid):
    unbraid.save("m.json", {"fit": {"notes": ["a\x1b[2Jb\x9bc"]}})
    assert "a [2Jb c" in unbraid("info m.json").stdout


def test_report_is_told_how_to_clean(unbraid, mixture):
    unbraid.save_table("x.csv", "Fp1,Fp2,Cz,Oz,eye", np.column_stack([mixture, mixture[:, 0]]))
    unbraid("report model.json x.csv --exclude eye --reference eye --rate 125 -o r.html")
    page = (unbraid.folder / "r.html").read_text()
    command = json.JSONDecoder().raw_decode(page.split('"command":')[1])[0]
    assert command == {
        "model": "model.json",
        "inputs": ["x.csv"],
        "arguments": ["--exclude", "eye", "--rate", "125"],
        "output": "x-cleaned.csv",
    }
    unbraid.refuses("separate x.csv --reference nose", 2, "nose")


def test_files_keep_their_own_baselines(unbraid):
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(2, 40_000, 3))
    files = sources @ (np.eye(3) + 0.3) + [[[50, 0, -20]], [[-5, 30, 10]]]
    unbraid.save("a.npy", files[0])
    unbraid.save("b.npy", files[1])
    unbraid("separate a.npy b.npy -o out")
    found = unbraid.load("out/sources.npy")
    assert abs(np.corrcoef(found.T, np.vstack(sources).T)[:3, 3:]).max(1).min() > 0.999
    unbraid("clean out/model.json a.npy b.npy --remove 0,2 -o cleaned.npy")
    cleaned = unbraid.load("cleaned.npy").reshape(files.shape)
    np.testing.assert_allclose(cleaned.mean(1), files.mean(1))


def test_channels_that_are_left_out_are_named(unbraid):
    values = np.column_stack([np.random.default_rng(0).laplace(size=(500, 2)), np.ones(500)])
    np.savetxt(
        unbraid.folder / "x.csv", values, delimiter=",", header="left,right,stuck", comments=""
    )
    unbraid("fit x.csv -o model.json")
    assert "flat channel: stuck" in (unbraid.folder / "model.json").read_text()
