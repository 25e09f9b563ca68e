"""The build takes an archive only if it has the pinned hash. These are served from a folder."""

import hashlib
import shutil
from pathlib import Path

import pytest

RELEASES = Path(__file__).parents[2] / "cmake" / "releases.cmake"


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "thing-1.0").mkdir()
    (tmp_path / "thing-1.0" / "thing.h").write_text("the makers' own")
    return Path(shutil.make_archive(tmp_path / "served" / "v1.0", "gztar", tmp_path, "thing-1.0"))


@pytest.fixture
def obtain(run, archive, tmp_path):
    """Gives the text of the header that the build would use, if any."""
    pinned = hashlib.sha256(archive.read_bytes()).hexdigest()

    def run_cmake(need="REQUIRED", **variables):
        (tmp_path / "script.cmake").write_text(
            "cmake_minimum_required(VERSION 3.18)\n"
            f'include("{RELEASES}")\n'
            f'set(release_thing thing "{archive.as_uri()}" {pinned})\n'
            f"obtain(thing {need})\n"
            'file(WRITE source.txt "${source}")\n'
        )
        run("cmake", "-P", "script.cmake", cwd=tmp_path, **variables)
        source = (tmp_path / "source.txt").read_text()
        return source and Path(source, "thing.h").read_text()

    return run_cmake


def test_a_release_is_downloaded_once(obtain, archive):
    assert obtain(UNBRAID_FETCH="makers") == "the makers' own"
    archive.unlink()
    assert obtain(UNBRAID_FETCH="makers") == "the makers' own"


def test_a_folder_of_archives_needs_no_network(obtain, archive):
    assert obtain("OPTIONAL", UNBRAID_FETCH="none") == ""
    assert obtain(UNBRAID_FETCH="none", UNBRAID_RELEASES=archive.parent) == "the makers' own"


def test_other_bytes_are_refused(obtain, archive):
    archive.write_bytes(archive.read_bytes() + b"\0")
    with pytest.raises(AssertionError, match=r"thing is not installed(.|\n)*UNBRAID_RELEASES"):
        obtain(UNBRAID_FETCH="makers", UNBRAID_RELEASES=archive.parent)
