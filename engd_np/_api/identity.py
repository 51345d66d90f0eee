"""Telling whether two problems are the same."""

import numpy as np

from .._language import Field, Unknown
from .._strategy import Probe, Statement
from .record import Identity


def _kind(unknown: Unknown) -> str:
    if not isinstance(unknown, Field):
        return "a positive parameter" if unknown.positive else "a parameter"
    model = f"a function with {len(unknown._formula[1])} parameters" if unknown._formula else "a network"
    return f"{model} in {', '.join(unknown._names)}"


def identify(statement: Statement, probe: Probe) -> Identity:
    terms, unknowns = statement.terms, statement.unknowns
    counts = [term.points if isinstance(term.points, int) else len(term._given or ()) for term in terms]
    leaves = [
        sorted((statement.index[unknown], orders) for (unknown, _), own in program.sources.items() for orders in own)
        for program in statement.programs
    ]
    return Identity(
        terms=tuple(statement.names),
        structure=(*(type(term).__name__ for term in terms), *map(_kind, unknowns)),
        options=(
            *(f"{term.weight!r} {count} {own}" for term, count, own in zip(terms, counts, leaves, strict=True)),
            *(f"{one._hidden} {one._activation}" if isinstance(one, Field) else "" for one in unknowns),
        ),
        marks=tuple(probe.fingerprint()),
        labels=tuple(statement.labels),
        named=tuple(unknown.name is not None for unknown in unknowns),
        bounds=tuple(
            {name: one.domain._bounds[name] for name in one._names} if isinstance(one, Field) else {}
            for one in unknowns
        ),
    )


def difference(saved: Identity, given: Identity) -> str | None:
    """What sets two problems apart, in words, or None if nothing does."""
    if saved.structure != given.structure:
        return f"it has ({', '.join(saved.structure)}), not ({', '.join(given.structure)})"
    names = zip(saved.labels, given.labels, saved.named, given.named, strict=True)
    if any(old != new for old, new, *named in names if all(named)):
        return f"its unknowns are called {saved.labels}, not {given.labels}"
    if saved.options != given.options:
        return "its networks, derivatives, points or weights differ"
    # The marks may have been computed on another machine.
    same_marks = len(saved.marks) == len(given.marks) and np.allclose(saved.marks, given.marks, rtol=1e-11, atol=0)
    return None if same_marks and saved.bounds == given.bounds else "its coefficients, data or domains differ"
