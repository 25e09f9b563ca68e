"""The three ways to install with pip. They share a compiler cache, so the C is compiled once."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy
import pytest

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent

# What the manylinux standard expects of every system.
EVERYWHERE = re.compile(
    r"ld-linux|linux-vdso|lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so"
)

USE = """
import {first}, {second}, unbraid
from importlib.metadata import version
draw = unbraid.preset().sample(5000)
square = numpy.random.default_rng(0).normal(size=(300, 300))
before = square @ square
sources = unbraid.Separator().fit_transform(draw.mixture)
assert abs(numpy.corrcoef(draw.sources.T, sources.T)[:4, 4:]).max(axis=1).min() > 0.99
assert numpy.allclose(square @ square, before)
assert version("unbraid") == unbraid.__version__
unbraid.write("sources.wav", sources, rate=8000)
assert numpy.array_equal(unbraid.read("sources.wav"), sources)
print(open("/proc/self/maps").read())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pip")


@pytest.fixture(scope="module")
def build(run, folder):
    """Runs a command that compiles. Paths under the folder count as relative in the cache."""
    variables = {"TMPDIR": folder, "CCACHE_BASEDIR": folder}
    variables["PATH"] = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    if shutil.which("ccache"):
        variables |= {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX")}
    return lambda *command, cwd=folder, **more: run(*command, cwd=cwd, **variables, **more)


@pytest.fixture(scope="module")
def checkout(run, folder):
    """A repository of the working tree's sources as they are now."""
    copy = folder / "checkout"
    products = shutil.ignore_patterns(".*", "build", "build-*", "dist", "wheelhouse", "__pycache__")
    shutil.copytree(ROOT, copy, ignore=products)
    shutil.copy(ROOT / ".gitignore", copy)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run("git", *author, "commit", "-m", "Snapshot", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(build, checkout, folder):
    """Built from the source archive and repaired, as by `make wheel`."""
    build(sys.executable, "-m", "build", "--outdir", "dist", checkout)
    plain = next(folder.glob("dist/*.whl"))
    build(TOOLS / "auditwheel", "repair", "--zip-compression-level", "0", plain)
    return next(folder.glob("wheelhouse/*-abi3-manylinux*.whl"))


@pytest.fixture(scope="module")
def environment(run, folder):
    """Starts empty: unbraid's declared dependencies are all that ever gets into it."""
    run(sys.executable, "-m", "venv", folder / "environment")
    return folder / "environment"


@pytest.fixture
def install(build, environment):
    pip = environment / "bin" / "pip"
    yield lambda what, **options: build(pip, "install", "--no-compile", what, **options)
    build(pip, "uninstall", "--yes", "unbraid")
    assert not (environment / "bin" / "unbraid").exists()


@pytest.fixture
def use(run, environment, tmp_path):
    """Uses the package after these two imports, and gives the process's memory map."""
    return lambda first="numpy", second="unbraid._native": run(
        environment / "bin" / "python", "-c", USE.format(first=first, second=second), cwd=tmp_path
    )


def check_command(prefix, check_program):
    assert (prefix / "bin" / "unbraid").read_bytes().startswith(b"\x7fELF")
    check_program(prefix / "bin" / "unbraid")


def assert_stands_alone(environment, run):
    package = next(environment.glob("lib/*/site-packages/unbraid"))
    binaries = [*package.rglob("*.so"), *package.glob("programs-*/unbraid")]
    assert len(binaries) > 3
    for binary in binaries:
        for line in run("ldd", binary).splitlines():
            assert str(environment) in line or EVERYWHERE.search(line), f"{binary}: {line}"


def test_from_a_checkout(install, checkout, environment, use, check_program):
    install(".", cwd=checkout)
    shutil.rmtree(checkout / "build-wheel")
    assert str(checkout) not in use()
    check_command(environment, check_program)
    assert (environment / "share" / "man" / "man1" / "unbraid.1").exists()
    assert list(environment.glob("lib/*/site-packages/unbraid/py.typed"))


def test_from_git_with_no_libraries(install, checkout, environment, use, run, tmp_path):
    """The build is kept from finding the machine's libraries, and obtains what it needs."""
    hidden = "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON -DCMAKE_IGNORE_PREFIX_PATH=/usr;/"
    install(f"git+{checkout.as_uri()}", CMAKE_ARGS=f"{os.environ.get('CMAKE_ARGS', '')} {hidden}")
    use()
    assert_stands_alone(environment, run)
    licences = next(environment.glob("lib/*/site-packages/unbraid-*/licenses"))
    built = {"jansson", "kissfft", "fast_float", "dragonbox", "sndfile", "scipy_openblas32"}
    assert built <= {path.name for path in licences.iterdir()}

    program = environment / "bin" / "unbraid"
    run(program, "simulate", "-o", ".", cwd=tmp_path)
    run(program, "convert", "mixture.npy", "--rate", "8000", "-o", "x.wav", cwd=tmp_path)
    run(program, "separate", "x.wav", "-o", "result", cwd=tmp_path)
    numpy.savez(tmp_path / "x.npz", numpy.eye(3))
    with pytest.raises(AssertionError, match="NPZ needs libzip"):
        run(program, "convert", "x.npz", "-o", "x.npy", cwd=tmp_path)


def test_the_repaired_wheel_stands_alone(install, wheel, environment, run, use, check_program):
    install(wheel)
    check_command(environment, check_program)
    assert_stands_alone(environment, run)
    for order in (("numpy", "unbraid._native"), ("unbraid._native", "numpy")):
        blas = set(re.findall(r"/site-packages/([^/\s]*)/\S*lib\w*openblas", use(*order)))
        assert {"numpy.libs", "unbraid"} <= blas <= {"numpy.libs", "unbraid", "scipy.libs"}


@pytest.mark.parametrize("scheme", ["--target", "--prefix"])
def test_the_command_finds_its_program_elsewhere(build, wheel, tmp_path, check_program, scheme):
    place = tmp_path / "my [other] tools"
    build(sys.executable, "-m", "pip", "install", "--no-deps", scheme, place, wheel)
    check_command(place, check_program)
