"""Starting from guesses, or from the solution of another problem."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._backend import HOST, HostArray
from .._checks import real_number
from .._language import Field, Parameter, Unknown, as_expression, check_data
from .._models import Formula, Model, Network, Number, Waves
from .._objectives import Context, Layout, Program, evaluate
from .._strategy import (
    Inherited,
    Probe,
    Statement,
    Workshop,
    fitted,
    model_of,
    quadrature,
    start_of,
)
from .record import Identity
from .solution import Solution


def _number(parameter: Parameter, value: float, label: str) -> tuple[Model, HostArray]:
    if parameter.positive and value <= 0:
        raise ValueError(f"start: {label!r} must be positive, so it can't start at {value:g}")
    return Number(parameter.positive), np.array([np.log(value) if parameter.positive else value])


def from_guesses(guesses: Mapping[Any, Any], workshop: Workshop, probe: Probe, seed: int) -> Inherited:
    statement, inherited = workshop.statement, dict[Unknown, tuple[Model, HostArray]]()
    by_label = dict(zip(statement.labels, statement.unknowns, strict=True))
    for key, guess in guesses.items():
        unknown = by_label.get(key) if isinstance(key, str) else key
        if unknown not in statement.index:
            raise ValueError(
                f"start: {key!r} is not an unknown of this problem, which has {', '.join(statement.labels)}"
            )
        label = statement.labels[statement.index[unknown]]
        if isinstance(unknown, Parameter):
            inherited[unknown] = _number(unknown, real_number(guess, f"start: the guess for {label!r}"), label)
        elif isinstance(unknown, Field):
            inherited[unknown] = _fitted(unknown, label, guess, workshop, probe, seed)
    return inherited


def _fitted(
    field: Field, label: str, guess: Any, workshop: Workshop, probe: Probe, seed: int
) -> tuple[Model, HostArray]:
    guess = as_expression(guess)
    check_data(guess, None, f"start: the guess for {label!r}")
    if guess._varies or not guess._free <= set(field.domain._names):
        raise ValueError(f"start: the guess for {label!r} must be a number or a formula in {', '.join(field._names)}")
    model, rule = model_of(field), quadrature(0.4)(field.domain)
    values = evaluate(Program(guess, 0), rule, None, Context({}, Layout([]), HOST, quadrature(1.0)))
    if not np.isfinite(values).all():
        raise ValueError(f"start: the guess for {label!r} is not finite everywhere on {field.domain}")
    is_level = not np.ptp(values)
    if isinstance(model, Network):
        level = float(values[0] if is_level else values.mean())
        model = replace(
            model, offset=level, scale=probe.sizes({field: level})[field][1] if is_level else float(values.std())
        )
    theta = start_of(field, model, np.random.default_rng([seed, 2, workshop.statement.index[field], 0]))
    if isinstance(model, Network) and is_level:
        *hidden, last = model.unpack(theta)
        return model, model.pack([*hidden, 0 * last])
    return model, workshop.team.agree(fitted(field, model, theta, rule, values, workshop.backend))


def from_solution(solution: Solution, statement: Statement, identity: Identity) -> Inherited:
    source, saved = solution._fields, solution._record.identity
    by_object = {unknown: index for index, unknown in enumerate(source.unknowns)}
    by_name = {label: index for index, label in enumerate(saved.labels) if saved.named[index]}
    matches = {unknown: by_object.get(unknown, by_name.get(unknown.name or "")) for unknown in statement.unknowns}
    if saved.structure == identity.structure:
        for position, (unknown, match) in enumerate(matches.items()):
            if match is None and position not in matches.values() and not (unknown.name and saved.named[position]):
                matches[unknown] = position
    found = {unknown: index for unknown, index in matches.items() if index is not None}
    if not found or len(found) < min(len(matches), len(source.unknowns)):
        raise ValueError(
            f"start: the solution's unknowns ({', '.join(saved.labels) or 'none'}) don't match this problem's "
            f"({', '.join(statement.labels)}); use the same objects, or give them the same name="
        )
    spans, theta = Layout.of(source.models).spans, solution.theta
    return {
        unknown: _taken_over(
            unknown, source.models[index], theta[spans[index]], tuple(saved.bounds[index]), saved.labels[index]
        )
        for unknown, index in found.items()
    }


def _taken_over(
    unknown: Unknown, model: Model, theta: HostArray, names: tuple[str, ...], label: str
) -> tuple[Model, HostArray]:
    if isinstance(unknown, Parameter) and isinstance(model, Number):
        return _number(unknown, float(np.exp(theta[0]) if model.positive else theta[0]), label)
    if isinstance(unknown, Field) and unknown._names == names:
        if unknown._formula and isinstance(model, Formula) and model.size == len(unknown._formula[1]):
            return model_of(unknown), theta
        if (
            not unknown._formula
            and isinstance(model, Network)
            and unknown._hidden in (None, None if isinstance(model, Waves) else model.hidden)
            and unknown._activation in (None, model.activation)
        ):
            return model, theta
    raise ValueError(f"start: the solution's {label!r} does not match: its kind, coordinates or network differ")
