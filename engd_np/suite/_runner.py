"""Methods × problems × seeds, under equal budgets."""

import csv
import json
import os
import platform
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from .. import __version__
from .._backend import get_backend
from .._checks import positive_number, whole_number
from .._io import replacing
from ._measure import measure
from ._names import as_case, as_named_method

DEFAULT_PROBLEMS = (
    *("poisson-2d", "heat-1d", "ritz-1d", "rosenbrock", "decay", "poisson-likelihood", "polynomial-ritz"),
    *("regression", "liouville", "beam", "reaction-rate", "eigenvalue"),
)
DEFAULT_METHODS = ("engd", "engd-paper", "bfgs", "adam", "gd")
COLUMNS = (
    "problem",
    "method",
    "seed",
    "status",
    "success",
    "iterations",
    "seconds",
    "l2_error",
    "order",
    "order_steps",
    "message",
)
_FORMAT, _VERSION = "engd_np results", 1


def run(
    problems: Mapping[str, Any] | Iterable[Any] = DEFAULT_PROBLEMS,
    methods: Mapping[str, Any] | Iterable[Any] = DEFAULT_METHODS,
    seeds: int | Iterable[int] = 3,
    *,
    out: str | os.PathLike[str] | None = None,
    max_iterations: int = 100_000,
    max_time: float = 1.0,
    backend: str = "numpy",
    progress: bool | None = None,
) -> list[dict[str, Any]]:
    """Run each method on each problem with each seed, and return a record of each run.

    Problems and methods are names, or a mapping from your own names to your own objects. A run
    that raises is recorded with the status "failed". With `out`, that folder gets results.json
    after every run, and results.csv and report.html at the end; runs that it already holds are
    not repeated.
    """
    from tqdm import tqdm

    cases, solvers = _named(problems, as_case), _named(methods, as_named_method)
    numbers = (
        [whole_number(seed, "a seed", 0) for seed in seeds]
        if isinstance(seeds, Iterable)
        else range(whole_number(seeds, "seeds", 1))
    )
    budget = {
        "max_iterations": whole_number(max_iterations, "max_iterations", 1),
        "max_time": positive_number(max_time, "max_time"),
        "backend": get_backend(backend).name,
    }
    if lacking := [name for name, case in cases.items() if case.truth is None]:
        raise ValueError(
            f"{lacking[0]!r} has no true solution to measure against; wrap it as Case(problem, {{u: truth}})"
        )
    folder = None if out is None else Path(out)
    report = None if folder is None else import_module("._report", __package__)
    results = _earlier(folder, budget)
    records = {(record["problem"], record["method"], record["seed"]): record for record in results["runs"]}
    keys = list(dict.fromkeys(product(cases, solvers, numbers)))
    try:
        missing = [key for key in keys if key not in records]
        for key in tqdm(missing, unit="run", disable=None if progress is None else not progress):
            problem, method, seed = key
            try:
                outcome = measure(cases[problem], solvers[method], seed, **budget)  # type: ignore[arg-type]
            except Exception as error:
                failure = {"status": "failed", "success": False, "message": f"{type(error).__name__}: {error}"}
                outcome = (
                    dict.fromkeys(COLUMNS[3:]) | failure | {"trace": {"iteration": [], "seconds": [], "error": []}}
                )
            records[key] = {"problem": problem, "method": method, "seed": seed} | outcome
            results["runs"].append(records[key])
            if folder is not None:
                with replacing(folder / "results.json") as file:
                    file.write(json.dumps(results).encode())
    finally:
        if folder is not None and report is not None and results["runs"]:
            _write_csv(results["runs"], folder / "results.csv")
            (folder / "report.html").write_text(report.render(results), encoding="utf-8")
    return [records[key] for key in keys]


def _named(given: Any, resolve: Callable[[Any], Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        items = [given] if isinstance(given, str) else list(given)
        given = {item if isinstance(item, str) else getattr(item, "__name__", repr(item)): item for item in items}
    if not given:
        raise ValueError("the suite needs at least one problem and one method")
    return {str(name): resolve(item) for name, item in given.items()}


def machine() -> dict[str, str]:
    from threadpoolctl import threadpool_info

    cpuinfo = Path("/proc/cpuinfo")
    models = (
        [line.partition(":")[2].strip() for line in cpuinfo.read_text().splitlines() if line.startswith("model name")]
        if cpuinfo.exists()
        else []
    )
    pools = sorted(
        {
            f"{pool['internal_api']} ({pool.get('architecture')}), {pool['num_threads']} threads"
            for pool in threadpool_info()
        }
    )
    return {
        "processor": f"{next(iter(models), platform.processor())}, {os.cpu_count()} cores",
        "system": f"{platform.system()} {platform.machine()}",
        "BLAS": "; ".join(pools),
        "Python": platform.python_version(),
        "engd_np": __version__,
    } | {package: version(package) for package in ("numpy", "scipy", "autograd")}


def _earlier(folder: Path | None, budget: dict[str, Any]) -> dict[str, Any]:
    results = {"format": _FORMAT, "version": _VERSION, "budget": budget, "machine": machine(), "runs": []}
    if folder is None:
        return results
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / "results.json").exists():
        return results
    try:
        saved: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        kind = saved["format"], saved["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or not from this suite; choose another folder") from error
    if kind != (_FORMAT, _VERSION):
        raise ValueError(f"{path} is from another program or a newer release; choose another folder")
    runs = saved.get("runs")
    if not isinstance(runs, list) or not all(isinstance(one, dict) and {*COLUMNS, "trace"} <= set(one) for one in runs):
        raise ValueError(f"{path} is damaged: its runs are missing or incomplete; choose another folder")
    if "budget" not in saved or "machine" not in saved:
        raise ValueError(f"{path} is damaged: it doesn't say on what budget and machine it ran; choose another folder")
    if saved["budget"] != budget:
        raise ValueError(f"{path} holds runs under another budget, {saved['budget']}; use that one, or another folder")
    return saved


def _write_csv(records: list[dict[str, Any]], path: Path) -> None:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value

    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *([inert(record[name]) for name in COLUMNS] for record in records)])
