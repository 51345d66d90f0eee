"""One .npz file for a solution: a JSON header, and the arrays that it refers to."""

import json
import os
import time
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .atomic import check_writable, replacing
from .record import BranchRecord, Record

PathLike: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "engd_np solution", 3

_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, TypeError, AttributeError
_OTHER_FORMATS = {
    *("vtk", "vtu", "vti", "vtp", "vtr", "vts", "pvd", "pvtu", "xdmf", "xmf", "msh", "exo", "cgns", "stl", "ply"),
    *("csv", "tsv", "txt", "json", "xml", "yaml", "xls", "xlsx", "parquet", "h5", "hdf5", "nc", "mat", "npy"),
    *("pkl", "pickle", "pt", "png", "jpg", "jpeg", "gif", "svg", "pdf", "html", "mp4"),
}
"""Those of meshes, tables and pictures. Any other name is the user's own choice, as `run.ckpt` and `run-0.5` are."""
_ENTRY = "npz entry"
_EXPECTED: dict[Path, Record] = {}
_LONGEST_WAIT, _PAUSE = 30.0, 0.02


def check_path(path: PathLike) -> None:
    """Refuse a place where no solution can be written, and a name that promises another format."""
    check_writable(path)
    _check_suffix(path)


def _check_suffix(path: PathLike) -> None:
    suffix = Path(path).suffix
    if suffix.lower().removeprefix(".") in _OTHER_FORMATS:
        raise ValueError(
            f"a solution is saved as .npz, which no reader of {suffix} files could open; name it "
            f"{Path(path).with_suffix('.npz')}. For other programs, use solution.export or solution.to_xarray"
        )


def write(record: Record | BranchRecord, path: PathLike) -> None:
    from . import schema

    _check_suffix(path)
    arrays: dict[str, Any] = {}

    def refer(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[key := f"array{len(arrays)}"] = value
        return {_ENTRY: key}

    header = json.dumps({"format": FORMAT, "version": VERSION, "content": schema.document(record)}, default=refer)
    with replacing(path) as file:
        np.savez(file, header=np.frombuffer(header.encode(), dtype=np.uint8), **arrays)


def expect(record: Record, path: PathLike) -> None:
    """Another rank is writing this. Waiting for it in `read` needs no collective, so rank 0 may save alone."""
    _EXPECTED[Path(path).resolve()] = record


def read(path: PathLike) -> Record | BranchRecord:
    expected, deadline = _EXPECTED.pop(Path(path).resolve(), None), time.monotonic() + _LONGEST_WAIT
    while expected and time.monotonic() < deadline:
        with suppress(FileNotFoundError):
            found = _read(path)
            is_alike = found.message == expected.message
            if is_alike and isinstance(found, Record) and np.array_equal(found.theta, expected.theta):
                return found
        time.sleep(_PAUSE)
    return _read(path)


def _read(path: PathLike) -> Record | BranchRecord:
    from . import schema, version_1

    def referred(value: dict[str, Any]) -> Any:
        return archive[value[_ENTRY]] if isinstance(value.get(_ENTRY), str) else value

    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes(), object_hook=referred) if "header" in archive else {}
                version = int(header["version"]) if header.get("format") == FORMAT else None
                if version == 1:
                    return schema.record(version_1.document(header["content"], archive))
                if version in (2, VERSION):
                    return schema.record(header["content"])
        except (*_DAMAGE, RuntimeError) as error:
            raise ValueError(f"{path} is truncated, damaged or not a solution saved by engd_np ({error})") from error
    if version is None:
        raise ValueError(f"{path} is not a solution saved by engd_np")
    if version < 1:
        raise ValueError(f"{path} is damaged: it claims format version {version}, which no release has written")
    raise ValueError(f"{path} has format version {version}, newer than this release's {VERSION}; upgrade engd_np")
