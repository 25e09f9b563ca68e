"""fit, separate and score, from a mixture to its sources."""

import numpy as np
import pytest
import soundfile


def test_simulate_separate_score(unbraid):
    unbraid("simulate -o truth")
    summary = unbraid("separate truth/mixture.npy")
    assert "converged" in summary.stdout and "predicted SIR" in summary.stdout
    assert summary.stderr == ""
    written = {path.name for path in (unbraid.folder / "mixture-separated").iterdir()}
    assert written == {"model.json", "sources.npy", "states.npy", "report.html"}
    score = unbraid.json("score truth mixture-separated")["score"]
    assert score["sir"] > 35 and score["sdr"] > 35 and score["index"] < -25
    assert score["state_accuracy"] > 0.9
    assert unbraid.json("score truth mixture-separated/model.json")["score"] == score


def test_score_takes_another_programs_sources(unbraid, mixture):
    true = unbraid.load("sources.npy")
    noise = np.random.default_rng(0).standard_normal(true.shape)
    estimates = (-3 * true + noise)[:, [2, 0, 3, 1]]
    unbraid.save("theirs.npy", estimates)
    sources = unbraid.json("score . theirs.npy")["score"]["sources"]
    assert [source["estimate"] for source in sources] == [1, 3, 0, 2]
    for column, source in zip(true.T, sources, strict=True):
        correlation = np.corrcoef(column, estimates[:, source["estimate"]])[0, 1]
        assert source["sign"] == -1
        assert source["sdr"] == pytest.approx(10 * np.log10(correlation**2 / (1 - correlation**2)))


def test_simulate_honours_its_options(unbraid):
    line = "simulate --preset switching --sources 3 --sensors 5 --samples 30000 --snr 12"
    unbraid(f"{line} --seed 1 -o a/b/")
    unbraid(f"{line} --seed 2 -o c")
    mixed, sources = unbraid.load("a/b/mixture.npy"), unbraid.load("a/b/sources.npy")
    clean = sources @ np.transpose(unbraid.load("a/b/model.json")["mixing"])
    assert mixed.shape == (30000, 5) and unbraid.load("a/b/states.npy").shape == (30000, 3)
    assert 10 * np.log10(clean.var(0).mean() / (mixed - clean).var()) == pytest.approx(12, abs=0.1)
    assert not np.array_equal(mixed, unbraid.load("c/mixture.npy"))


def test_snoussi_is_the_papers_experiment(unbraid):
    unbraid("simulate --preset snoussi -o .")
    model = unbraid.load("model.json")
    assert unbraid.load("mixture.npy").shape == (1000, 2)
    assert model["mixing"] == [[1, 0.6], [-0.5, 1]]
    assert model["noise_covariance"] == [[1, 0], [0, 1]]
    first, second = model["sources"]
    assert first["transitions"][0] == [0.9, 0.05, 0.03, 0.02]
    assert first["transitions"][3] == [0.5, 0.2, 0.2, 0.1]
    assert second["transitions"] == [[0.25] * 4] * 4
    assert first["means"] == second["means"] == [-3, -1, 1, 3]
    assert first["variances"] == second["variances"] == [0.1] * 4


def test_options_reach_the_fit(unbraid, mixture):
    options = "--model independent --sources 3 --states 2,3,4 --order 2 --noise-correction off"
    done = unbraid(f"fit x.npy -o m.json {options} --iterations 3 --tolerance 0 --rate 50 -q")
    model = unbraid.load("m.json")
    assert done.stdout == done.stderr == ""
    assert sorted(len(source["initial"]) for source in model["sources"]) == [2, 3, 4]
    assert (model["rate"], model["fit"]["iterations"]) == (50, 3)
    assert model["fit"]["status"] == "iteration limit"
    assert {source["order"] for source in unbraid.json("info m.json")["model"]["sources"]} == {2}


def test_a_fit_that_does_not_converge_says_so(unbraid, mixture):
    done = unbraid("fit x.npy -o m.json --iterations 1 --tolerance 1e-12 -q")
    assert "before it converged" in done.stderr


def test_a_fixed_mixing_stays(unbraid, mixture):
    mixing = unbraid.load("model.json")["mixing"]
    unbraid.save("known.json", {"mixing": mixing})
    unbraid("fit x.npy -o m.json --init known.json --fix mixing")
    np.testing.assert_allclose(unbraid.load("m.json")["mixing"], mixing, atol=1e-6)


def test_sources_that_cannot_be_told_apart_are_named(unbraid):
    random = np.random.default_rng(0)
    sources = np.column_stack([3 * random.laplace(size=8000), random.standard_normal((8000, 2))])
    unbraid.save("x.npy", sources @ (np.eye(3) + 0.3 * random.standard_normal((3, 3))))
    assert "Sources 1, 2 cannot be told apart" in unbraid("fit x.npy -o m.json --sources 3").stdout
    assert unbraid.json("info m.json")["model"]["inseparable"] == [[1, 2]]


def test_biosignal_formats_get_a_highpass(unbraid, mixture):
    unbraid("convert x.npy --rate 100 --round -o x.edf")

    def highpass(line):
        return unbraid.json(f"fit {line} --iterations 1")["model"]["highpass"]

    assert highpass("x.npy --rate 100 -o a.json") == 0
    assert highpass("x.edf -o a.json") == 1
    assert highpass("x.edf --highpass 0 -o b.json") == 0
    assert highpass("x.edf --init b.json -o b.json") == 0


def test_eeg_goes_by_densities_unless_told_otherwise(unbraid, mixture):
    for name, header in ("eeg", "Fp1,Fz,Cz,O2"), ("other", "a,b,c,d"):
        np.savetxt(
            unbraid.folder / f"{name}.csv", mixture, delimiter=",", header=header, comments=""
        )

    def by_densities(line):
        unbraid(f"fit {line} -o m.json")
        return "densities alone" in (unbraid.folder / "m.json").read_text()

    assert by_densities("eeg.csv")
    assert not by_densities("other.csv")
    assert not by_densities("eeg.csv --structure time")
    assert not by_densities("eeg.csv --order 2")


def test_audio_gives_playable_sources(unbraid, mixture):
    soundfile.write(unbraid.folder / "mix.wav", 0.01 * mixture, 8000, "PCM_24")
    unbraid("separate mix.wav -o out --no-report")
    true = unbraid.load("sources.npy")
    found = set()
    for index in range(4):
        voice, rate = soundfile.read(unbraid.folder / f"out/source{index}.wav")
        assert rate == 8000 and 0.5 < abs(voice).max() < 1
        correlations = abs(np.corrcoef(voice, true.T)[0, 1:])
        assert correlations.max() > 0.99
        found.add(correlations.argmax())
    assert len(found) == 4
    again = unbraid("separate mix.wav -o out --no-report --sources 3")
    assert "source3.wav was from an earlier run, and is removed" in again.stderr
    assert not (unbraid.folder / "out/source3.wav").exists()


def test_a_second_run_leaves_no_stale_results(unbraid, mixture):
    unbraid("separate x.npy -o out --no-report --iterations 1 --rate 100 --format vhdr")
    (unbraid.folder / "out/sources.docx").write_text("mine")
    (unbraid.folder / "x.npy").rename(unbraid.folder / "out/source7.npy")
    unbraid("separate out/source7.npy -o out --no-report --iterations 1 --format csv")
    left = sorted(path.name for path in (unbraid.folder / "out").iterdir())
    assert left == ["model.json", "source7.npy", "sources.csv", "sources.docx", "states.csv"]


def test_pipes(unbraid, mixture):
    table = unbraid("convert x.npy -o -").stdout
    model = unbraid("fit - -o -", input=table).stdout
    sources = unbraid("apply - x.npy -o -", input=model).stdout
    assert np.loadtxt(sources.splitlines(), delimiter=",", skiprows=1).shape == mixture.shape


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.eye(3), "bad.npy"),
        (np.ones((500, 3)), "constant"),
        (np.full((500, 3), np.nan), "bad.npy"),
    ],
)
def test_hopeless_recordings_are_refused(unbraid, values, cause):
    unbraid.save("bad.npy", values)
    unbraid.refuses("fit bad.npy -o m.json", 1, cause)
    unbraid.refuses("separate bad.npy -o new/folder", 1, cause)
