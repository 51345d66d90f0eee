"""`load`."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import groupby
from operator import mul
from typing import Any

import numpy as np

from .._assembly.scaling import Probe
from .._assembly.stated_models import formula_of
from .._assembly.statement import Statement
from .._backend import HOST, Backend, get_backend, mixes_arrays
from .._evidence.comparison import Comparison
from .._evidence.verdict import UncheckableError
from .._geometry import CLOUD_REACH
from .._io.files import PathLike, read
from .._io.record import Estimate, Record
from .._io.signature import difference
from .._language import Box, Constant, Domain, Field, Gaussian, Parameter, Problem, Shape, Unknown, from_text
from .derivatives import Derivatives
from .problems import symbols_of
from .solution import Solution, Symbols
from .statements import statement_of, values_of_constants
from .uncertainty import spread_for


def load(path: PathLike, problem: Problem | None = None) -> Any:
    """Return a saved solution, or a saved branch.

    Args:
        path: A file that `save` or `checkpoint=` has written, in this release or an earlier one.
        problem: The one that was solved. With it, the solution evaluates your own expressions. Without it, it
            evaluates fields and parameters by their names.

    Examples:
        >>> root = engd.Parameter(1.0, name="root")
        >>> engd.solve(engd.Problem(engd.Residual(root**2 - 4))).save("run.npz")
        >>> round(engd.load("run.npz")("root"), 10)
        2.0
    """
    saved = read(path)
    if isinstance(saved, Record):
        return _solution_of(saved, problem, path)
    from .branches import Branch

    return Branch([_solution_of(record, problem, path) for record in saved.solutions], saved._replace(solutions=()))


def _solution_of(record: Record, problem: Problem | None, path: PathLike) -> Solution:
    if problem is None:
        constants = [Constant(value, name) for name, value in record.signature.constants]
        return Solution(record, Symbols(_stand_ins(record), constants, Derivatives(), are_stand_ins=True))
    saved = [value for _, value in record.signature.constants]
    constants = list(values_of_constants(problem, None))
    with np.errstate(all="ignore"):
        statement = statement_of(
            problem, dict(zip(constants, saved, strict=True)) if len(constants) == len(saved) else {}
        )
        backend = _backend_for(statement)
        reason = difference(record.signature, statement, backend)
    if reason:
        raise ValueError(
            f"{path} does not match this problem: {reason}. To start from it all the same, "
            "write solve(problem, start=load(path))"
        )
    record = _with_paths(_with_constants(record, statement), statement, backend)
    return Solution(record, symbols_of(problem, statement), backend, spread=spread_for(statement, record, backend))


def _with_constants(record: Record, statement: Statement) -> Record:
    """Since the solve, a number may have been rewritten as a `Constant`, or the reverse."""
    if len(statement.constants) == len(record.signature.constants):
        return record
    constants = tuple((constant.name, value) for constant, value in statement.constants.items())
    estimate = record.estimate._replace(constants=()) if isinstance(record.estimate, Estimate) else None
    return record._replace(signature=record.signature._replace(constants=constants), rates=(), estimate=estimate)


def _with_paths(record: Record, statement: Statement, backend: Backend) -> Record:
    """Give an estimate by paths the equation that it needs for the error at a point."""
    estimate = record.estimate
    if isinstance(estimate, Estimate) and any(model.needs_problem for model in estimate.reference.models):
        from .._paths.estimate import reference_by_paths

        comparison = Comparison(statement, Probe(statement, backend), backend, record.approximation.models)
        with suppress(UncheckableError), np.errstate(all="ignore"):  # it was that of a reduced problem
            reference = reference_by_paths(comparison, record.approximation)
            return record._replace(estimate=estimate._replace(reference=reference))
    return record


def _backend_for(statement: Statement) -> Backend:
    """Return the host, unless a field's own function refuses NumPy's arrays because it closes over CuPy's."""
    try:
        for field in statement.all_fields:
            if field._formula:
                formula_of(field, HOST)
    except (TypeError, ValueError) as error:
        if not mixes_arrays(error):
            raise
        return get_backend("cupy")
    return HOST


def _domain_of(bounds: Mapping[str, Sequence[float]], unbounded: Collection[str]) -> Domain:
    factors: list[Domain] = []
    for is_unbounded, run in groupby(bounds.items(), key=lambda item: item[0] in unbounded):
        if is_unbounded:
            factors.append(
                Gaussian(**{axis: ((low + high) / 2, (high - low) / 2 / CLOUD_REACH) for axis, (low, high) in run})
            )
        else:
            factors.append(Box(**{axis: (low, high if low < high else low + 1) for axis, (low, high) in run}))
    return reduce(mul, factors)


def _stand_ins(record: Record) -> list[Unknown]:
    """Make unknowns with the names, shapes and domains of the saved ones. Where a file has no solid, a box serves."""
    signature = record.signature
    shapes = {name: Shape(tuple(axes), is_complex) for name, (axes, is_complex) in signature.compounds.items()}
    names = {name + suffix: name for name, shape in shapes.items() for suffix in shape.suffixes}
    solids = {text: from_text(text) for text in set(signature.solids) if text}
    texts = signature.solids or [""] * len(signature.labels)
    found: dict[str | None, Unknown] = {}
    for label, bounds, text, model in zip(
        signature.labels, signature.bounds, texts, record.approximation.models, strict=False
    ):
        if label in found:
            continue
        name = names.get(label, label)
        axes, is_complex = shapes.get(name, Shape())
        if bounds:
            domain = solids[text] if text else _domain_of(bounds, signature.unbounded)
            whole: Any = Field(domain, name=name, shape=axes, dtype=complex if is_complex else float)
        else:
            whole = Parameter(1j if is_complex else 1.0, positive=model.is_logarithm, name=name)
        found |= {scalar.name: scalar for scalar in whole._scalars}
    return [found[label] for label in signature.labels]
