"""Frozen: the content of a version 1 file, as that of version 2. It uses nothing else of the package.

Version 1 wrote private classes field by field, each as {kind: fields}. Their state is left behind,
so a run carries on from the solution's θ.
"""

import re
from typing import Any

_KINDS = {"shallow": "shallow", "deep": "deep", "waves": "fourier features", "number": "number"}
_KINDS |= {"rule": "points", "plan": "discretisation", "identity": "problem", "record": "solution"}
_NAMES = {"hidden": "widths", "counts": "points", "extra": "added_points", "shifts": "multipliers"}
_NAMES |= {"nodes": "integral_density", "window": "time_window", "errors": "standard_errors"}


def _plain(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return arrays[content]
    if kind == "formula":
        return {"kind": "function", "parameters": content}
    items = {key: _plain(item, arrays) for key, item in content.items()}
    if kind in _KINDS:
        names = _NAMES | ({"points": "coordinates"} if kind == "rule" else {})
        return {"kind": _KINDS[kind]} | {names.get(key, key): item for key, item in items.items()}
    return items


def _method(text: str) -> dict[str, Any]:
    """From a repr such as "ENGD(damping=0.0, step=None)", or the name of a user's function."""
    options = {name: float(value) for name, value in re.findall(r"\b(damping|step)=([-+.e\d]+)", text)}
    return {"name": text.partition("(")[0], "options": options}


def document(content: Any, arrays: Any) -> dict[str, Any]:
    record = _plain(content, arrays)
    problem, plan, _ = record.pop("identity"), record.pop("plan"), record.pop("progress")
    problem["fingerprint"] = {"version": 1, "options": problem.pop("options"), "marks": problem.pop("marks")}
    record |= {"problem": problem, "discretisation": plan, "method": _method(record["method"]), "adapt": None}
    return {"solution": record, "state": None, "state_revision": 0}
