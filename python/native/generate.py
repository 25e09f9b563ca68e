"""Writes the extension module's C source from the headers: generate.py OUTPUT HEADER...

No declaration is repeated by hand, so the binding cannot fall out of step with the library.
"""

import re
import sys
from pathlib import Path

from cffi import FFI


def declarations(header: Path) -> str:
    """The header as cffi reads it: of the preprocessor's lines, only the integer constants."""
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", header.read_text("utf-8"), flags=re.DOTALL)
    constants = re.findall(r"^#define (\w+) \(?-?\d+\)?$", text, flags=re.MULTILINE)
    text = re.sub(r"^#.*|\bUNBRAID_API\b", "", text, flags=re.MULTILINE)
    return "".join(f"#define {name} ...\n" for name in constants) + text


def main(output: str, headers: list[Path]) -> None:
    ffi = FFI()
    for header in headers:
        ffi.cdef(declarations(header))
    ffi.cdef('extern "Python" bool on_progress(const unbraid_progress *, void *);')
    ffi.set_source("unbraid._native", "".join(f'#include "{h.name}"\n' for h in headers))
    ffi.emit_c_code(output)
    # cffi leaves an unchanged file alone, which the build would then make again and again.
    Path(output).touch()


if __name__ == "__main__":
    main(sys.argv[1], [Path(name) for name in sys.argv[2:]])
