"""The files `results.json` and `results.csv`."""

import csv
import json
import os
import platform
from importlib.metadata import version
from math import isfinite
from pathlib import Path
from typing import Any, TypeAlias

from .. import __version__
from .._counting import KINDS
from .._io.atomic import replacing

Record: TypeAlias = dict[str, Any]

_FORMAT, _VERSION = "engd_np results", 2
_COLUMNS_OF_VERSION_1 = (
    *("problem", "method", "seed", "status", "success", "iterations", "seconds", "l2_error", "order", "order_steps"),
    "message",
)
COLUMNS = (
    *_COLUMNS_OF_VERSION_1,
    *("h1_error", "max_error", "loss", "order_uncertainty", "adaptive", "model", "rows", "parameters"),
    *("cpu_seconds", "verdict_seconds", *KINDS, "settings", "jobs", "version", "published_error", "published_source"),
)
TRACES = ("iteration", "seconds", "error", "loss", "passes")
_FIXED_IN_VERSION_1 = {"engd-paper", "ngd", "gd", "adam", "bfgs"}
"""Under any other name, a method may have changed its objective."""


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if isfinite(value) else None


def machine() -> dict[str, str]:
    from threadpoolctl import threadpool_info

    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    pools = {
        f"{pool['internal_api']} ({pool.get('architecture')}), {pool['num_threads']} threads"
        for pool in threadpool_info()
    }
    return {
        "processor": f"{next(iter(models), platform.processor())}, {os.cpu_count()} cores",
        "system": f"{platform.system()} {platform.machine()}",
        "BLAS": "; ".join(sorted(pools)),
        "Python": platform.python_version(),
        "engd_np": __version__,
    } | {package: version(package) for package in ("numpy", "scipy", "autograd")}


def earlier(folder: Path | None, budget: dict[str, Any]) -> dict[str, Any]:
    """What the folder holds, in the present version; or results without runs."""
    if folder is None or not (path := folder / "results.json").exists():
        return {"format": _FORMAT, "version": _VERSION, "budget": budget, "machine": machine(), "runs": []}
    try:
        saved: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        kind, number = saved["format"], saved["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or not from this suite; choose another folder") from error
    if kind != _FORMAT or number not in (1, _VERSION):
        raise ValueError(f"{path} is from another program or a newer release; choose another folder")
    runs, keys = saved.get("runs"), {*(_COLUMNS_OF_VERSION_1 if number == 1 else COLUMNS), "trace"}
    if not isinstance(runs, list) or not all(isinstance(one, dict) and keys <= set(one) for one in runs):
        raise ValueError(f"{path} is damaged: its runs are missing or incomplete; choose another folder")
    if "budget" not in saved or "machine" not in saved:
        raise ValueError(f"{path} is damaged: it doesn't say on what budget and machine it ran; choose another folder")
    if saved["budget"] != budget:
        raise ValueError(f"{path} holds runs under another budget, {saved['budget']}; use that one, or another folder")
    if number == 1:
        saved |= {"version": _VERSION, "runs": [_from_version_1(one, saved["machine"]) for one in runs]}
    return saved


def _from_version_1(run: Record, its_machine: dict[str, str]) -> Record:
    known = {"adaptive": run["method"] not in _FIXED_IN_VERSION_1, "jobs": 1, "version": its_machine.get("engd_np")}
    trace = {name: [None] * len(run["trace"]["error"]) for name in TRACES} | run["trace"]
    return dict.fromkeys(COLUMNS) | known | run | {"trace": trace}


def write_json(results: dict[str, Any], folder: Path) -> None:
    with replacing(folder / "results.json") as file:
        file.write(json.dumps(results).encode())


def write_csv(records: list[Record], folder: Path) -> None:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value

    with (folder / "results.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *([inert(record[name]) for name in COLUMNS] for record in records)])
