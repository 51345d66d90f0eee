"""Methods × problems × seeds, under equal budgets."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module
from itertools import count, product
from pathlib import Path
from typing import Any, NamedTuple

from .. import __version__
from .._backend import get_backend
from .._checks import positive_number, whole_number
from .._core import Method
from .._methods import settings_of
from ._case import Case
from ._measure import is_adaptive, measure
from ._names import as_case, as_named_method
from ._published import PUBLISHED
from ._results import COLUMNS, TRACES, Record, earlier, write_csv, write_json

DEFAULT_PROBLEMS = (
    *("poisson-2d", "heat-1d", "ritz-1d", "rosenbrock", "decay", "poisson-likelihood", "polynomial-ritz"),
    *("regression", "liouville", "beam", "reaction-rate", "eigenvalue"),
)
DEFAULT_METHODS = ("engd", "engd-fixed", "engd-paper", "bfgs", "adam", "gd")
DEFAULT_SECONDS = 1.0


class _Entry(NamedTuple):
    """A problem or a method."""

    name: str
    given: Any
    found: Any

    @property
    def built_in_name(self) -> str:
        return self.given.lower() if isinstance(self.given, str) else ""


class _Task(NamedTuple):
    problem: _Entry
    method: _Entry
    seed: int

    @property
    def key(self) -> tuple[str, str, int]:
        return self.problem.name, self.method.name, self.seed


def run(
    problems: Mapping[str, Any] | Iterable[Any] = DEFAULT_PROBLEMS,
    methods: Mapping[str, Any] | Iterable[Any] = DEFAULT_METHODS,
    seeds: int | Iterable[int] = 3,
    *,
    out: str | os.PathLike[str] | None = None,
    max_iterations: int = 100_000,
    max_time: float | None = None,
    max_passes: int | None = None,
    backend: str = "numpy",
    progress: bool | None = None,
    jobs: int = 1,
) -> list[dict[str, Any]]:
    """Run each method on each problem with each seed.

    All methods but the adaptive `ENGD()` get one and the same objective. A run that raises is recorded with the status
    "failed", and the rest go on.

    Args:
        problems, methods: Names, objects, or a mapping from your own names to your own objects.
        seeds: Their number.
        out: A folder, which gets results.json after every run, and the report, tables and figures at the end. Runs
            that it already holds are not repeated.
        max_iterations, backend, progress: As for `solve`.
        max_time: The seconds of a run. With neither this nor `max_passes`, it has one.
        max_passes: A budget in passes through the model, which gives the same errors however busy the machine is.
        jobs: So many runs are made at once, each in a process with one thread.

    Returns:
        A record of each run, as a dict.
    """
    from tqdm import tqdm

    cases, solvers = _entries(problems, as_case), _entries(methods, as_named_method)
    numbers = seeds if isinstance(seeds, Iterable) else range(whole_number(seeds, "seeds", 1))
    numbers = dict.fromkeys(whole_number(seed, "a seed", 0) for seed in numbers)
    budget = _budget(max_iterations, max_time, max_passes, backend)
    jobs = whole_number(jobs, "jobs", 1)
    if lacking := [entry.name for entry in cases if entry.found.truth is None]:
        raise ValueError(
            f"{lacking[0]!r} has no true solution to measure against; wrap it as Case(problem, {{u: truth}})"
        )
    folder = None if out is None else Path(out)
    report = None if folder is None else import_module("._report", __package__)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    results = earlier(folder, budget)
    records = {_key(record): record for record in results["runs"]}
    tasks = [_Task(*parts) for parts in product(cases, solvers, numbers)]
    missing = [task for task in tasks if task.key not in records]
    try:
        hidden = None if progress is None else not progress
        for record in tqdm(_made(missing, budget, jobs), total=len(missing), unit="run", disable=hidden):
            records[_key(record)] = record
            results["runs"] = [records[key] for key in _in_order(records, missing)]
            if folder is not None:
                write_json(results, folder)
    finally:
        if folder is not None and report is not None and results["runs"]:
            write_csv(results["runs"], folder)
            report.write(results, folder)
    return [records[task.key] for task in tasks]


def _budget(max_iterations: int, max_time: float | None, max_passes: int | None, backend: str) -> dict[str, Any]:
    """Return it as results.json holds it."""
    if max_time is None and max_passes is None:
        max_time = DEFAULT_SECONDS
    budget = {
        "max_iterations": whole_number(max_iterations, "max_iterations", 1),
        "max_time": None if max_time is None else positive_number(max_time, "max_time"),
        "backend": get_backend(backend).name,
    }
    if max_passes is not None:
        budget["max_passes"] = whole_number(max_passes, "max_passes", 1)
    return budget


def _key(record: Record) -> tuple[str, str, int]:
    return record["problem"], record["method"], record["seed"]


def _in_order(keys: Iterable[tuple[str, str, int]], tasks: list[_Task]) -> list[tuple[str, str, int]]:
    """Earlier runs, and then these tasks as they were asked for, whichever job finished first."""
    places = {task.key: place for place, task in enumerate(tasks)}
    return sorted(keys, key=lambda key: places.get(key, -1))


def _entries(given: Any, resolve: Callable[[Any], Any]) -> list[_Entry]:
    """Different items with one name are numbered."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        items = [given] if isinstance(given, str) else list(given)
        pairs = [(item if isinstance(item, str) else getattr(item, "__name__", repr(item)), item) for item in items]
    if not pairs:
        raise ValueError("the suite needs at least one problem and one method")
    named: dict[str, Any] = {}
    for name, item in pairs:
        names = (f"{name} ({number})" if number > 1 else str(name) for number in count(1))
        named[next(one for one in names if named.get(one, item) == item)] = item
    return [_Entry(name, item, resolve(item)) for name, item in named.items()]


def _made(tasks: list[_Task], budget: dict[str, Any], jobs: int) -> Iterator[Record]:
    if jobs == 1 or not tasks:
        yield from (_record(task, budget, jobs) for task in tasks)
        return
    try:
        import joblib
    except ImportError as error:
        raise ImportError("jobs needs joblib: install the extra 'bench'") from error
    if jobs > joblib.cpu_count():
        warnings.warn(
            f"{jobs} jobs share {joblib.cpu_count()} cores, so their seconds are not comparable", stacklevel=3
        )
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from parallel(joblib.delayed(_record)(_portable(task), budget, jobs) for task in tasks)


def _portable(task: _Task) -> _Task:
    """What is given by name travels by name, as a job may be unable to unpickle what it has not yet imported."""
    problem, method = (one._replace(found=None) if isinstance(one.given, str) else one for one in task[:2])
    return _Task(problem, method, task.seed)


def _record(task: _Task, budget: dict[str, Any], jobs: int) -> Record:
    case: Case = task.problem.found or as_case(task.problem.given)
    method: Method[Any] = task.method.found or as_named_method(task.method.given)
    record = dict.fromkeys(COLUMNS) | dict(zip(COLUMNS, task.key, strict=False))
    record |= {"adaptive": is_adaptive(case, method), "settings": settings_of(method)}
    record |= {"jobs": jobs, "version": __version__}
    if published := PUBLISHED.get((task.problem.built_in_name, task.method.built_in_name)):
        record |= {"published_error": published.error, "published_source": published.source}
    try:
        return record | measure(case, method, task.seed, **budget)
    except Exception as error:
        failure = {"status": "failed", "success": False, "message": f"{type(error).__name__}: {error}"}
        return record | failure | {"trace": {name: [] for name in TRACES}}
