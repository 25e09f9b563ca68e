"""Files are written whole or not at all."""

import os
import shutil
from pathlib import Path

FileName = str | os.PathLike[str]


def write_whole(name: FileName, text: str) -> None:
    path = Path(name)
    if path.exists() and not path.is_file():
        path.write_text(text, "utf-8")  # a pipe or a device must not be replaced
        return
    path = path.resolve()
    draft = path.with_name(f".unbraid-{os.urandom(8).hex()}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(name)) from None
    finally:
        draft.unlink(missing_ok=True)
