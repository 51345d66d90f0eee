"""One versioned .npz file for a solution: a JSON header, and the arrays that it refers to."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .._geometry import Rule
from .._models import Deep, Formula, Number, Shallow, Waves
from .._solvers import Track
from .._strategy import Candidate, Notes, Plan, Snapshot
from .record import Identity, Record

PathLike: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "engd_np solution", 1

# These names, and the names of these classes' fields, are part of the format.
_KINDS: dict[str, Any] = {
    "record": Record,
    "identity": Identity,
    "snapshot": Snapshot,
    "track": Track,
    "notes": Notes,
    "candidate": Candidate,
    "plan": Plan,
    "rule": Rule,
    "shallow": Shallow,
    "deep": Deep,
    "waves": Waves,
    "number": Number,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def _absent(*args: Any) -> Any:
    raise ValueError("a Field.from_function can't be evaluated without its function; use load(path, problem)")


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[key := f"array{len(arrays)}"] = value
        return {"array": key}
    if isinstance(value, Formula):
        return {"formula": value.size}
    if type(value) in _NAMES:
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {_NAMES[type(value)]: {name: _encode(getattr(value, name), arrays) for name in names}}
    if isinstance(value, Mapping):
        return {"mapping": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    if kind == "formula":
        return Formula(_absent, content)
    items = {key: _decode(item, arrays) for key, item in content.items()}
    return items if kind == "mapping" else _KINDS[kind](**items)


def check_writable(path: PathLike) -> None:
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise ValueError(f"can't write {target}: it must be a file in a folder that exists and is writable")


def write(record: Record, path: PathLike) -> None:
    """The file appears whole or not at all."""
    check_writable(path)
    target, arrays = Path(path).resolve(), dict[str, Any]()
    header = json.dumps({"format": FORMAT, "version": VERSION, "content": _encode(record, arrays)})
    draft = target.with_name(f".{target.name}.{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            np.savez(file, header=np.frombuffer(header.encode(), dtype=np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike) -> Record:
    damage = (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RuntimeError,
    )
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes()) if "header" in archive else {}
                version = int(header["version"]) if header.get("format") == FORMAT else None
                record = _decode(header["content"], archive) if version == VERSION else None
        except damage as error:
            raise ValueError(f"{path} is truncated, damaged or not a solution saved by engd_np ({error})") from error
    if version is None:
        raise ValueError(f"{path} is not a solution saved by engd_np")
    if version != VERSION:
        raise ValueError(f"{path} has format version {version}, newer than this release's {VERSION}; upgrade engd_np")
    if not isinstance(record, Record):
        raise ValueError(f"{path} is damaged: it holds no solution")
    return record
