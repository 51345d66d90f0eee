"""What the option `start=` means: guesses, the solution of another problem, or a run to resume."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._adaptivity.fitting import fitted_to
from .._adaptivity.request import Request
from .._assembly.assembler import context_of
from .._assembly.discretisation import Stream
from .._assembly.points import rule_at, stacked
from .._assembly.program import Program
from .._assembly.sampling import evaluate
from .._assembly.start import FieldFunction, Start, guess_rule
from .._assembly.stated_models import number_at, stated_part
from .._assembly.statement import Statement
from .._backend import HOST, HostArray
from .._checks import real_number
from .._io.record import Record
from .._io.signature import difference
from .._language import (
    ZERO,
    Compound,
    Field,
    Numeral,
    Operand,
    Parameter,
    Unknown,
    as_expression,
    assembled,
    check_data,
    tensor,
    with_constants,
)
from .._methods import describe
from .._models import Part
from .solution import Solution


def with_start(request: Request, start: Any) -> Request:
    if isinstance(start, Start):
        return replace(request, start=start)
    if isinstance(start, Solution):
        saved = start._record if _is_this_run(start._record, request) else None
        is_trained = saved is None or len(saved.history) > 1
        return replace(request, start=Start(_parts_from(start, request), {}, is_trained), saved=saved)
    if start is not None and not isinstance(start, Mapping):
        raise TypeError(f"start must be a solution, such as load(path), or guesses like {{u: 0}}, not {start!r:.60}")
    return replace(request, start=_from_guesses(start or {}, request))


def _is_this_run(saved: Record, request: Request) -> bool:
    """Return whether a record is of this problem, by this method, with the same freedom to adapt."""
    adaptivity = request.adaptivity
    return (
        saved.method == describe(adaptivity.method)
        and adaptivity._replace(adapt=saved.adapt).scope is adaptivity.scope
        and not difference(saved.signature, request.statement, request.assembler.backend)
    )


def _number(parameter: Parameter, value: float, label: str) -> Part:
    if parameter.positive and value <= 0:
        raise ValueError(f"start: {label!r} must be positive, so it can't start at {value:g}")
    return number_at(parameter, value)


def _scalar_guesses(guesses: Mapping[Any, Any], statement: Statement) -> Iterator[tuple[Unknown, Any]]:
    """Split the guesses for tensors and complex unknowns into those for their real scalars."""
    by_label = {**dict(zip(statement.labels, statement.unknowns, strict=True)), **statement.compounds}
    for key, guess in guesses.items():
        if isinstance(guess, Operand):
            guess = guess._mapped(partial(with_constants, values=statement.constants))
            guess = guess._value if isinstance(guess, Numeral) else guess
        unknown: Any = by_label.get(key) if isinstance(key, str) else key
        if not any(unknown is known for known in by_label.values()):
            labels = ", ".join(statement.labels)
            raise ValueError(f"start: {key!r} is not an unknown of this problem, which has {labels}")
        if not isinstance(unknown, Compound):
            yield unknown, guess
            continue
        broadcast = tensor(guess) + assembled(unknown._shape, [ZERO] * len(unknown._scalars))
        if broadcast._shape != unknown._shape:
            raise ValueError(f"start: the guess for {key!r} is complex or has more axes, and the unknown hasn't")
        for scalar, entry in zip(unknown._scalars, broadcast._scalars, strict=True):
            if scalar in statement.index:
                yield scalar, entry._value if isinstance(entry, Numeral) else entry


def _from_guesses(guesses: Mapping[Any, Any], request: Request) -> Start:
    statement = request.statement
    parts: dict[Unknown, Part] = {}
    functions = {}
    for unknown, guess in _scalar_guesses(guesses, statement):
        index = statement.index[unknown]
        label = statement.labels[index]
        if isinstance(unknown, Parameter):
            value = real_number(guess, f"start: the guess for {label!r}")
            if not unknown.bounds[0] <= value <= unknown.bounds[1]:
                raise ValueError(f"start: the guess {value:g} for {label!r} is outside its bounds {unknown.bounds}")
            parts[unknown] = _number(unknown, value, label)
        elif unknown._formula:
            function, rng = _guess_function(unknown, label, guess), Stream.FITTING.random(request.seed, index)
            parts[unknown] = fitted_to(unknown, stated_part(unknown), function, rng, request.assembler.backend)
        else:
            functions[unknown] = _guess_function(unknown, label, guess)
    return Start(parts, functions)


def _guess_function(field: Field, label: str, guess: Any) -> FieldFunction:
    what = f"start: the guess for {label!r}"
    expression = as_expression(guess)
    check_data(expression, None, what)
    if expression._varies or not expression._free <= set(field.domain._names):
        raise ValueError(f"{what} must be a number or a formula in {', '.join(field._names)}")
    flat = {name: low for name, (low, _) in field.domain._bounds.items() if name in expression._free - field._free}
    program = Program(expression.at(**flat) if flat else expression, 0)

    def function(places: HostArray) -> HostArray:
        return evaluate(program, rule_at(places, field._names), np.empty(0), context_of({}, [], HOST))

    if not np.isfinite(function(stacked(guess_rule(field).points, field._names))).all():
        raise ValueError(f"{what} is not finite everywhere on {field.domain}")
    return function


def _matching_places(solution: Solution, request: Request) -> dict[Unknown, int]:
    """Find each unknown in a solution: as the same object, by its name, or by its place in the same structure."""
    statement, saved = request.statement, solution._record.signature
    by_object = {unknown: index for index, unknown in enumerate(solution._unknowns)}
    by_name = {label: index for index, label in enumerate(saved.labels) if saved.named[index]}
    matches = {unknown: by_object.get(unknown, by_name.get(unknown.name or "")) for unknown in statement.unknowns}
    if saved.structure == request.signature.structure:
        for place, (unknown, match) in enumerate(matches.items()):
            if match is None and place not in matches.values() and not (unknown.name and saved.named[place]):
                matches[unknown] = place

    found = {unknown: index for unknown, index in matches.items() if index is not None}
    if not found or len(found) < min(len(matches), len(solution._unknowns)):
        raise ValueError(
            f"start: the solution's unknowns ({', '.join(saved.labels) or 'none'}) don't match this problem's "
            f"({', '.join(statement.labels)}); use the same objects, or give them the same name="
        )
    return found


def _parts_from(solution: Solution, request: Request) -> dict[Unknown, Part]:
    record, parts = solution._record, {}
    saved_parts = record.approximation.parts
    for unknown, index in _matching_places(solution, request).items():
        names, label = tuple(record.signature.bounds[index]), record.signature.labels[index]
        model, theta = _taken_over(unknown, saved_parts[index], names, label)
        if isinstance(unknown, Field) and unknown._formula and record.nesting:
            nesting = record.nesting.items[index] if len(saved_parts) > 1 else record.nesting
            theta = unknown._formula[0].nesting.reordered(theta, nesting)
        parts[unknown] = model, theta
    return parts


def _taken_over(unknown: Unknown, saved: Part, names: tuple[str, ...], label: str) -> Part:
    """Return a saved part for an unknown, if it suits. `names` are its coordinates, of which a parameter has none."""
    model, theta = saved
    if isinstance(unknown, Parameter):
        if not names and model.is_logarithm == unknown.positive:
            return saved
        if not names:
            return _number(unknown, float(np.exp(theta[0]) if model.is_logarithm else theta[0]), label)
    elif unknown._names == names and model.is_users_function == bool(unknown._formula):
        if unknown._formula and model.size == len(unknown._formula[1]):
            return stated_part(unknown)[0], theta
        if not unknown._formula and model.serves(unknown._hidden, unknown._activation):
            return saved
    raise ValueError(f"start: the solution's {label!r} does not match: its kind, coordinates or network differ")
