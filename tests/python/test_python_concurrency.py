import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from unbraid import Separator, _library, load

EXAMPLES = Path(__file__).parents[2] / "examples"

# Gibbs sampling neither converges nor stalls.
ENDLESS = {"n_components": 3, "states": 2, "algorithm": "gibbs", "restarts": 1}
ENDLESS |= {"tol": 0, "max_iter": 2**31 - 1}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def in_a_fork(function):
    """A child that hangs fails the test, and not the run."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def wait_for_work(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        time.sleep(0.01)


def test_the_gil_is_released(draw):
    def child():
        fit = threading.Thread(target=Separator(**ENDLESS).fit, args=[draw.mixture], daemon=True)
        fit.start()
        wait_for_work(0.3)
        os._exit(0 if fit.is_alive() else 1)

    in_a_fork(child)


def test_ctrl_c_stops_a_fit_and_keeps_its_model(draw):
    def press_ctrl_c():
        wait_for_work(1)
        os.kill(os.getpid(), signal.SIGINT)

    def child():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        separator = Separator(**ENDLESS, threads=1)
        threading.Thread(target=press_ctrl_c).start()
        with pytest.raises(KeyboardInterrupt):
            separator.fit(draw.mixture)
        assert separator.model_.status == "interrupted"
        assert Separator(init=separator, max_iter=0).fit(draw.mixture).n_components_ == 3

    in_a_fork(child)


def test_a_listener_follows_and_stops_a_fit(draw):
    seen = []
    Separator(progress=seen.append).fit(draw.mixture)
    fractions = [progress.fraction for progress in seen]
    assert len(fractions) > 2
    assert fractions == sorted(fractions)
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        Separator(**ENDLESS, progress=lambda now: now.iteration < 5).fit(draw.mixture)
    with pytest.raises(ZeroDivisionError):
        Separator(**ENDLESS, progress=lambda _: 1 / 0).fit(draw.mixture)
    assert Separator().fit(draw.mixture).model_.status == "converged"


def test_the_bar(draw, capsys, monkeypatch):
    monkeypatch.setattr(_library, "_INTERVAL", 0)
    Separator().fit(draw.mixture)
    assert capsys.readouterr() == ("", "")
    Separator(progress=True).fit(draw.mixture)
    assert "%|" in capsys.readouterr().err


def test_threads_share_a_model_and_agree(fitted, draw):
    def work(threads):
        model = Separator(model="independent", threads=threads).fit(draw.mixture).model_
        return model.to_json(), fitted.score(draw.mixture)

    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(work, [1, 2, 3, -1] * 2))
    assert results == {(fitted.model_.to_json(), fitted.score(draw.mixture))}


def test_a_fork_fits_after_its_parent_has(draw):
    expected = Separator(threads=2).fit(draw.mixture).model_.to_json()

    def child():
        assert Separator(threads=2).fit(draw.mixture).model_.to_json() == expected

    in_a_fork(child)


def test_joblib(fitted, draw, package_on_path):
    fits = [joblib.delayed(Separator(model="independent").fit)(draw.mixture)] * 2
    for separator in joblib.Parallel(2, max_nbytes=1000)(fits):
        assert separator.model_.to_json() == fitted.model_.to_json()


def test_the_dask_example(fitted, tmp_path, package_on_path, worst_match):
    draws = [fitted.sample(3000, seed) for seed in range(4)]
    for index, draw in enumerate(draws):
        np.save(tmp_path / f"subject{index}.npy", draw.mixture)
    np.save(tmp_path / "dead.npy", np.zeros((100, 3)))
    command = [sys.executable, EXAMPLES / "dask_study.py", *sorted(tmp_path.glob("*.npy"))]
    done = subprocess.run(
        [*command, "--workers", "2"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 1
    assert "dead.npy: every channel is constant" in done.stdout, done.stderr
    for index, draw in enumerate(draws):
        separator = load(tmp_path / "models" / f"subject{index}.json")
        assert worst_match(draw.sources, separator.transform(draw.mixture)) > 0.99


def test_import_is_light(package_on_path):
    script = (
        "import sys, unbraid; assert 'numpy' not in sys.modules;"
        "unbraid.__version__, unbraid.Model, unbraid.Report; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
