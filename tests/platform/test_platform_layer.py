"""Outside src/platform, the code uses nothing that one of the three systems lacks.

The cross builds prove that. This tells at once, and also sees fopen, which compiles everywhere but
takes no UTF-8 on Windows.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HEADERS = r"sys/\w+|unistd|fcntl|dirent|dlfcn|signal|sched|iconv|glob|libgen|alloca|malloc|windows"
FUNCTIONS = (
    "fopen|freopen|tmpfile|open_memstream|fmemopen|asprintf|getline|qsort_r|aligned_alloc|mempcpy"
    "|memrchr|strchrnul|strndup|strsep|timegm|strptime|sincosf?|exp10f?|cblas_[a-z0-9]+"
)


@pytest.mark.parametrize("pattern", [rf"#include <({HEADERS})\.h>", rf"\b({FUNCTIONS})\("])
def test_only_the_layer_knows_the_system(pattern):
    folders = ("src", "formats", "cli", "python")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.[ch]")]
    users = {path.relative_to(ROOT) for path in sources if re.search(pattern, path.read_text())}
    layer = {path for path in users if path.is_relative_to("src/platform")}
    assert layer
    assert users == layer
