"""The lines that a printed solution has on its terms, its parameters and its models."""

from collections.abc import Iterable, Mapping, Sequence
from math import isclose, sqrt

import numpy as np

from .._assembly.statement import Statement
from .._backend import FORMULA_ROUNDING
from .._language import Parameter
from .._models import Approximation, Model
from .validation import Review


def labels_by_model(labelled: Iterable[tuple[str, Model]]) -> dict[str, list[str]]:
    """Group labels under their models' descriptions."""
    groups: dict[str, list[str]] = {}
    for label, model in labelled:
        groups.setdefault(model.describe(), []).append(label)
    return groups


def lines_on_models(statement: Statement, models: Sequence[Model]) -> list[str]:
    indices = [statement.index[field] for field in statement.all_fields]
    groups = labels_by_model((statement.labels[index], models[index]) for index in indices)
    return [f"{', '.join(labels)}: {model}" for model, labels in groups.items()]


def lines_on_terms(statement: Statement, review: Review, energies: Mapping[int, float], has_errors: bool) -> list[str]:
    """`energies` are those of the misfits and energies, without their weights."""
    width = max(map(len, statement.names))
    lines = []
    for term, (name, stated) in enumerate(zip(statement.names, statement.terms, strict=True)):
        if term in statement.energies:
            line = f"energy {energies[term]:.12g}"
        elif term in statement.misfits:
            line = f"rms misfit {sqrt(2 * energies[term]):.2e}"
            if has_errors and stated.weight:
                noise = sqrt(len(stated._given or ()) / stated.weight)
                line += f"; weight={stated.weight:g} was read as known noise of {noise:.2e}, on which each ± rests"
        elif term not in review.residuals:
            line = "holds exactly, as it only names a derivative"
        else:
            line = f"rms residual {review.residuals[term]:.2e}"
            if term in review.defects:
                line += f", defect {review.defects[term]:.1e}"
        lines.append(f"{name:<{width}}  {line}")
    return lines


def lines_on_parameters(statement: Statement, approximation: Approximation, errors: Mapping[str, float]) -> list[str]:
    lines = []
    for unknown, label, (_, theta) in zip(statement.unknowns, statement.labels, approximation.parts, strict=True):
        if isinstance(unknown, Parameter):
            value = float(np.exp(theta[0]) if unknown.positive else theta[0])
            line = f"{label} = {value:.10g}"
            if label in errors:
                line += f" ± {errors[label]:.2g}"
            if any(isclose(value, bound, rel_tol=FORMULA_ROUNDING) for bound in unknown.bounds):
                line += " (at a bound)"
            lines.append(line)
    return lines


def report(
    statement: Statement,
    approximation: Approximation,
    review: Review,
    energies: Mapping[int, float],
    errors: Mapping[str, float],
) -> tuple[str, ...]:
    return (
        *lines_on_terms(statement, review, energies, bool(errors)),
        *lines_on_parameters(statement, approximation, errors),
        *lines_on_models(statement, approximation.models),
    )
