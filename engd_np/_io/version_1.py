"""Frozen: the content of a version 1 file, as that of version 2. It uses nothing else of the package.

Version 1 wrote private classes field by field, each as {kind: fields}. Their state is left behind,
so a run carries on from the solution's θ.
"""

import re
from typing import Any

_NETWORK_KINDS = {"shallow": "shallow", "deep": "deep", "waves": "fourier features"}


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
    if kind in _NETWORK_KINDS:
        return items | {"kind": _NETWORK_KINDS[kind], "widths": items["hidden"]}
    return items if kind == "mapping" else items | {"kind": kind}


def _method(text: str) -> dict[str, Any]:
    """From a repr such as "ENGD(damping=0.0, step=None)", or the name of a user's function."""
    options = {name: float(value) for name, value in re.findall(r"\b(damping|step)=([-+.e\d]+)", text)}
    return {"name": text.partition("(")[0], "options": options}


def _discretisation(plan: dict[str, Any], window: float) -> dict[str, Any]:
    return {
        "seed": plan["seed"],
        "models": plan["models"],
        "points": plan["counts"],
        "added_points": [rule and {"coordinates": rule["points"], "weights": rule["mean"]} for rule in plan["extra"]],
        "weights": plan["weights"],
        "multipliers": plan["shifts"],
        "ridges": plan["ridges"],
        "integral_density": plan["nodes"],
        "time_window": window,
        "penalty": plan["penalty"],
        "draw": plan["draw"],
    }


def document(content: Any, arrays: Any) -> dict[str, Any]:
    record = _plain(content, arrays)
    identity, plan, progress = record["identity"], record["plan"], record["progress"]
    # A finished run's plan covered all of time, even if its networks had only reached a window of it.
    is_last = plan and progress["track"]["best"].tobytes() == record["theta"].tobytes()
    unknowns = zip(identity["labels"], identity["named"], identity["bounds"], strict=True)
    kept = ("theta", "energy", "status", "success", "message", "route", "history", "report")
    return {name: record[name] for name in kept} | {
        "standard_errors": record["errors"],
        "method": _method(record["method"]),
        "adapt": None,
        "problem": {
            "terms": identity["terms"],
            "structure": identity["structure"],
            "unknowns": [{"label": label, "is_named": named, "bounds": bounds} for label, named, bounds in unknowns],
            "fingerprint": {"version": 1, "options": identity["options"], "marks": identity["marks"]},
        },
        "discretisation": plan and _discretisation(plan, progress["plan"]["window"] if is_last else 1.0),
        "state": {"revision": 0, "content": None},
    }
