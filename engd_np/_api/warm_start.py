"""Starting from guesses, or from the solution of another problem."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._adaptivity import guessed
from .._backend import HOST, HostArray
from .._checks import real_number
from .._discretisation import (
    Discretiser,
    Inherited,
    Probe,
    Program,
    Statement,
    Stream,
    context_of,
    evaluate,
    model_of,
    plain_rule,
)
from .._geometry import Rule
from .._io import Signature
from .._language import (
    ZERO,
    Compound,
    Constant,
    Field,
    Parameter,
    Unknown,
    as_expression,
    assembled,
    check_data,
    tensor,
)
from .._linalg import Layout
from .._models import Cells, Formula, FourierFeatures, Model, Network, Number, Windows
from .._settings import Growth
from .solution import Solution


def inherited(start: Any, discretiser: Discretiser, probe: Probe, signature: Signature, seed: int) -> Inherited:
    if isinstance(start, Solution):
        return _from_solution(start, discretiser.statement, signature)
    if start is not None and not isinstance(start, Mapping):
        raise TypeError(f"start must be a solution, such as load(path), or guesses like {{u: 0}}, not {start!r:.60}")
    return _from_guesses(start or {}, discretiser, probe, seed)


def refuse_unfinished(start: Any) -> None:
    for model in start._fields.models if isinstance(start, Solution) else ():
        if isinstance(model, Windows) and np.isfinite(model.reached).any():
            raise ValueError(
                "start: that solution covers only a part of its time; finish it first, with its own problem"
            )


def _number(parameter: Parameter, value: float, label: str) -> tuple[Model, HostArray]:
    if parameter.positive and value <= 0:
        raise ValueError(f"start: {label!r} must be positive, so it can't start at {value:g}")
    return Number(parameter.positive), np.array([np.log(value) if parameter.positive else value])


def _scalar_guesses(guesses: Mapping[Any, Any], statement: Statement) -> Iterator[tuple[Unknown, Any]]:
    by_label = {**dict(zip(statement.labels, statement.unknowns, strict=True)), **statement.compounds}
    for key, guess in guesses.items():
        unknown: Any = by_label.get(key) if isinstance(key, str) else key
        if not any(unknown is own for own in by_label.values()):
            raise ValueError(
                f"start: {key!r} is not an unknown of this problem, which has {', '.join(statement.labels)}"
            )
        if not isinstance(unknown, Compound):
            yield unknown, guess
            continue
        spread = tensor(guess) + assembled(unknown._shape, [ZERO] * len(unknown._scalars))
        if spread._shape != unknown._shape:
            raise ValueError(f"start: the guess for {key!r} is complex or has more axes, and the unknown hasn't")
        for scalar, own in zip(unknown._scalars, spread._scalars, strict=True):
            if scalar in statement.index:
                yield scalar, own._value if isinstance(own, Constant) else own


def _from_guesses(guesses: Mapping[Any, Any], discretiser: Discretiser, probe: Probe, seed: int) -> Inherited:
    statement, inherited = discretiser.statement, dict[Unknown, tuple[Model, HostArray]]()
    for unknown, guess in _scalar_guesses(guesses, statement):
        label = statement.labels[statement.index[unknown]]
        if isinstance(unknown, Parameter):
            value = real_number(guess, f"start: the guess for {label!r}")
            if not unknown.bounds[0] <= value <= unknown.bounds[1]:
                raise ValueError(f"start: the guess {value:g} for {label!r} is outside its bounds {unknown.bounds}")
            inherited[unknown] = _number(unknown, value, label)
        elif isinstance(unknown, Field):
            rng = np.random.default_rng([seed, Stream.WEIGHTS, statement.index[unknown], 0])
            inherited[unknown] = guessed(unknown, *_sampled(unknown, label, guess), probe, rng, discretiser.backend)
    return inherited


def _sampled(field: Field, label: str, guess: Any) -> tuple[Rule, HostArray]:
    guess = as_expression(guess)
    check_data(guess, None, f"start: the guess for {label!r}")
    if guess._varies or not guess._free <= set(field.domain._names):
        raise ValueError(f"start: the guess for {label!r} must be a number or a formula in {', '.join(field._names)}")
    rule = plain_rule(field.domain, Growth.fitting_density)
    values = evaluate(Program(guess, 0), rule, np.empty(0), context_of({}, [], HOST, 1.0))
    if not np.isfinite(values).all():
        raise ValueError(f"start: the guess for {label!r} is not finite everywhere on {field.domain}")
    return rule, values


def _from_solution(solution: Solution, statement: Statement, signature: Signature) -> Inherited:
    source, saved = solution._fields, solution._record.signature
    by_object = {unknown: index for index, unknown in enumerate(source.unknowns)}
    by_name = {label: index for index, label in enumerate(saved.labels) if saved.named[index]}
    matches = {unknown: by_object.get(unknown, by_name.get(unknown.name or "")) for unknown in statement.unknowns}
    if saved.structure == signature.structure:
        for position, (unknown, match) in enumerate(matches.items()):
            if match is None and position not in matches.values() and not (unknown.name and saved.named[position]):
                matches[unknown] = position
    found = {unknown: index for unknown, index in matches.items() if index is not None}
    if not found or len(found) < min(len(matches), len(source.unknowns)):
        raise ValueError(
            f"start: the solution's unknowns ({', '.join(saved.labels) or 'none'}) don't match this problem's "
            f"({', '.join(statement.labels)}); use the same objects, or give them the same name="
        )
    spans, theta = Layout(source.models).spans, solution.theta
    taken = {}
    for unknown, index in found.items():
        model, own = _taken_over(
            unknown, source.models[index], theta[spans[index]], tuple(saved.bounds[index]), saved.labels[index]
        )
        if isinstance(unknown, Field) and unknown._formula and (nesting := solution._record.nesting):
            own = unknown._formula[0].nesting.reordered(own, nesting.items[index] if len(spans) > 1 else nesting)
        taken[unknown] = model, own
    return taken


def _taken_over(
    unknown: Unknown, model: Model, theta: HostArray, names: tuple[str, ...], label: str
) -> tuple[Model, HostArray]:
    if isinstance(unknown, Parameter) and isinstance(model, Number):
        return _number(unknown, float(np.exp(theta[0]) if model.positive else theta[0]), label)
    if isinstance(unknown, Field) and unknown._names == names:
        if unknown._formula and isinstance(model, Formula) and model.size == len(unknown._formula[1]):
            return model_of(unknown), theta
        is_trained = isinstance(model, Network) and not isinstance(model, FourierFeatures)
        hidden, activation = getattr(model, "hidden", None) if is_trained else None, getattr(model, "activation", None)
        # Any network can be fitted to cells.
        is_as_asked = isinstance(model, Cells) or (
            unknown._hidden in (None, hidden) and unknown._activation in (None, activation)
        )
        if is_as_asked and not (unknown._formula or isinstance(model, Formula)):
            return model, theta
    raise ValueError(f"start: the solution's {label!r} does not match: its kind, coordinates or network differ")
