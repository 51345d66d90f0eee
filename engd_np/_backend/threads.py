"""The number of BLAS threads, which all the solves of one process share."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

_LOCK = Lock()
_HOLDERS: Counter[str] = Counter()
"""For each library's path, how many contexts are keeping it to one thread."""
_THREADS_BEFORE: dict[str, int] = {}


@cache
def _libraries(only_numpys: bool) -> list[Any]:
    from threadpoolctl import ThreadpoolController

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if not only_numpys or _is_in_numpys_wheel(Path(library.filepath))]


def _is_in_numpys_wheel(path: Path) -> bool:
    return bool({"numpy", "numpy.libs"} & set(path.parts[-3:-1]))


@contextmanager
def single_threaded(only_numpys: bool) -> Iterator[None]:
    """Keep every BLAS to one thread, or only the one in NumPy's wheel.

    Solves in several threads enter and leave in any order. So the first to enter notes a library's threads, and
    the last to leave restores them.
    """
    libraries = _libraries(only_numpys)
    with _LOCK:
        for library in libraries:
            if not _HOLDERS[library.filepath]:
                _THREADS_BEFORE[library.filepath] = library.num_threads
                library.set_num_threads(1)
            _HOLDERS[library.filepath] += 1
    try:
        yield
    finally:
        with _LOCK:
            for library in libraries:
                _HOLDERS[library.filepath] -= 1
                if not _HOLDERS[library.filepath]:
                    library.set_num_threads(_THREADS_BEFORE[library.filepath])
