"""Calls of g++, whose results are kept between runs."""

import hashlib
import os
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

SOURCES = Path(__file__).parent


def _digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


def _folder():
    """Each state of our sources and each version of CuPy has a folder of its own, so nothing in one goes stale."""
    sources = [path.read_text(encoding="utf-8") for path in sorted(SOURCES.glob("*.[ch]pp"))]
    folder = SOURCES.parents[1] / "build" / "cupy-on-cpu" / _digest(version("cupy-cuda13x"), *sources)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


FOLDER = _folder()


def compiled(name, arguments, source=""):
    """Return the file of that name that g++ makes, given these arguments and this source as its input.

    Several processes of one test run may want the same file, so it takes its name only once it is whole.
    """
    target = FOLDER / name
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            draft = Path(scratch) / name
            command = ["g++", *map(os.fspath, arguments), "-o", draft]
            done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
            if done.returncode:
                raise NotImplementedError(f"cupy_on_cpu can't compile {name}:\n{done.stderr[:3000]}")
            draft.replace(target)
    return target


def shared_library(stem, arguments, source=""):
    name = f"{stem}-{_digest(source, *map(os.fspath, arguments))}.so"
    return compiled(name, ["-shared", *arguments], source)
