"""Signals, limits and terminals."""

import contextlib
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

ENDLESS = "--iterations 1000000000 --tolerance 0 --model independent"


@contextlib.contextmanager
def fitting(unbraid, line):
    """The program on a terminal, once its progress bar shows an iteration."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        unbraid.command(f"{line} {ENDLESS}"),
        cwd=unbraid.folder,
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        try:
            shown = b""
            while b"iteration" not in shown:
                shown += os.read(ours, 1024)
            yield process
        finally:
            process.kill()
            os.close(ours)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_model_and_init_resumes(unbraid, mixture, number):
    with fitting(unbraid, "fit x.npy -o m.json") as process:
        process.send_signal(number)
        assert process.wait(60) == -number
    assert unbraid.load("m.json")["fit"]["status"] == "interrupted"
    assert "interrupted" in unbraid("apply m.json x.npy -o s.npy").stderr
    assert unbraid.json("fit x.npy --init m.json -o m.json")["model"]["status"] == "converged"


def test_an_interrupted_separate_writes_all_its_files(unbraid, mixture):
    with fitting(unbraid, "separate x.npy -o out") as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert unbraid.json("score . out")["score"]["sdr"] > 20


def test_a_kill_harms_no_file(unbraid, mixture):
    before = unbraid.contents()
    with fitting(unbraid, "fit x.npy -o model.json") as process:
        process.kill()
    assert unbraid.contents() == before


def test_only_the_threads_asked_for_run_and_on_all_cores(
    unbraid, mixture, plain_build, monkeypatch
):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with fitting(unbraid, "fit x.npy -o m.json --threads 1") as process:
        assert len(list(Path(f"/proc/{process.pid}/task").iterdir())) == 1
        assert os.sched_getaffinity(process.pid) == os.sched_getaffinity(0)


def limited(kind, size):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


def test_a_full_disk_leaves_all_as_it_was(unbraid, mixture):
    room = limited(resource.RLIMIT_FSIZE, 60_000)
    unbraid.refuses("separate x.npy -o .", 1, "cannot write ./sources.npy", **room)
    unbraid.refuses("separate x.npy -o new", 1, "cannot write new/sources.npy", **room)
    unbraid.refuses("simulate -o new", 1, "cannot write new/mixture.npy", **room)


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_memory_limits_give_a_result_or_a_refusal(unbraid, mixture, plain_build, kind):
    unbraid.refuses("fit x.npy -o m.json", 1, "out of memory", **limited(kind, 100 << 20))
    unbraid("fit x.npy -o m.json --threads 8", **limited(kind, 300 << 20))
    too_long = "simulate --samples 100000000 --format csv -o long"
    unbraid.refuses(too_long, 1, "out of memory", **limited(kind, 300 << 20))


def test_apply_and_clean_need_no_room_for_the_recording(unbraid, plain_build):
    np.lib.format.open_memmap(unbraid.folder / "x.npy", "w+", "int16", (4_000_000, 4)).flush()
    unbraid.save("m.json", {"mixing": np.eye(4)})
    room = limited(resource.RLIMIT_DATA, (129 + 40) << 20)
    unbraid("apply m.json x.npy -o /dev/null", **room)
    unbraid("clean m.json x.npy --remove 1 -o /dev/null", **room)


def test_simulate_needs_no_room_for_its_arrays(unbraid, plain_build):
    unbraid("simulate --samples 800000 -o .", **limited(resource.RLIMIT_DATA, (129 + 40) << 20))
    mixed, sources = unbraid.load("mixture.npy"), unbraid.load("sources.npy")
    assert mixed.shape == (800_000, 4)
    mixing = np.array(unbraid.load("model.json")["mixing"])
    np.testing.assert_allclose(mixed[::97], sources[::97] @ mixing.T, atol=1e-12)


def test_libraries_in_the_current_folder_are_not_loaded(unbraid):
    (unbraid.folder / "libm.so.6").write_bytes(b"not a library" * 100)
    unbraid("simulate --samples 100 -o .")
    assert unbraid.load("mixture.npy").shape == (100, 4)


def test_a_failed_print_is_a_failure(unbraid):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(unbraid.command("--help"), stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"standard output" in done.stderr
