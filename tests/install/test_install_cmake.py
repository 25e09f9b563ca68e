import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("UNBRAID_PROGRAM", ROOT / "build" / "unbraid")).resolve().parent


@pytest.fixture(scope="module")
def prefix(run, tmp_path_factory):
    """An installed copy, moved afterwards."""
    folder = tmp_path_factory.mktemp("cmake")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libunbraid.so")).parent


def assert_separates(output):
    assert float(re.search(r"converged, SIR (\S+) dB", output)[1]) > 30


def test_the_program_and_its_manual(prefix, run, check_program):
    program = prefix / "bin" / "unbraid"
    check_program(program)
    assert str(BUILD) not in run("readelf", "-d", program)
    for kind, name in {
        "man": "man/man1/unbraid.1",
        "bash": "bash-completion/completions/unbraid",
        "zsh": "zsh/site-functions/_unbraid",
    }.items():
        assert (prefix / "share" / name).read_text() == run(program, "generate", kind)


def test_the_library_is_versioned_and_exports_just_the_header(prefix, libraries, run):
    version = run("pkg-config", "--modversion", libraries / "pkgconfig" / "unbraid.pc").strip()
    assert run(prefix / "bin" / "unbraid", "--version") == f"unbraid {version}\n"
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    library = libraries / "libunbraid.so"
    assert "soname: [libunbraid.so.1]" in run("readelf", "-d", library)
    header = (prefix / "include" / "unbraid.h").read_text()
    declared = re.findall(r"^UNBRAID_API [^(;]*?(\w+)\(", header, re.MULTILINE)
    assert sorted(run("nm", "-Dj", "--defined-only", library).split()) == sorted(declared)


def test_the_header_suits_cpp(prefix, run):
    header = prefix / "include" / "unbraid.h"
    run("c++", "-x", "c++", "-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror", header)


@pytest.mark.parametrize("static", [False, True])
def test_the_example_builds_with_pkg_config(libraries, run, tmp_path, static):
    query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "unbraid"]
    flags = shlex.split(run(*query, PKG_CONFIG_PATH=libraries / "pkgconfig"))
    flags = ["-l:libunbraid.a" if static and flag == "-lunbraid" else flag for flag in flags]
    run("cc", "-std=c11", "-Wall", "-Werror", ROOT / "examples/separate.c", *flags, cwd=tmp_path)
    assert_separates(run(tmp_path / "a.out", **({} if static else {"LD_LIBRARY_PATH": libraries})))


def test_the_example_builds_with_cmake(prefix, run, tmp_path):
    run("cmake", "-S", ROOT / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert_separates(run(tmp_path / "separate"))
    assert_separates(run(tmp_path / "separate_static"))
    assert "libunbraid" not in run("ldd", tmp_path / "separate_static")


def test_c_reads_and_writes_files(prefix, libraries, run, tmp_path):
    header = (prefix / "include" / "unbraid_files.h").read_text()
    declared = re.findall(r"^UNBRAID_API [^(;]*?(\w+)\(", header, re.MULTILINE)
    exported = run("nm", "-Dj", "--defined-only", libraries / "libunbraid_files.so")
    assert sorted(exported.split()) == sorted(declared)
    query = ["pkg-config", "--cflags", "--libs", "unbraid-files"]
    flags = shlex.split(run(*query, PKG_CONFIG_PATH=libraries / "pkgconfig"))
    run("cc", "-std=c11", "-Wall", "-Werror", ROOT / "examples/clean_file.c", *flags, cwd=tmp_path)
    sources = np.random.default_rng(0).laplace(size=(4000, 2)) / [20, 80]
    soundfile.write(tmp_path / "x.wav", sources @ [[1, 0.5], [0.3, 1]], 8000)
    run(tmp_path / "a.out", "x.wav", "y.wav", cwd=tmp_path, LD_LIBRARY_PATH=libraries)
    cleaned, rate = soundfile.read(tmp_path / "y.wav")
    assert rate == 8000
    assert np.corrcoef(cleaned[:, 1], sources[:, 1])[0, 1] > 0.99
