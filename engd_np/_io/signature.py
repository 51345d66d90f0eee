"""Telling whether a problem is the one that was saved."""

from .._assembly.statement import Statement
from .._backend import Backend
from .._language import Energy, Field, Unknown, as_text
from . import fingerprint, version_1_fingerprint
from .record import Signature

_DIFFERENCES = {1: version_1_fingerprint.difference, 2: fingerprint.difference}


def _kind(unknown: Unknown) -> str:
    if not isinstance(unknown, Field):
        return "a positive parameter" if unknown.positive else "a parameter"
    model = f"a function with {len(unknown._formula[1])} parameters" if unknown._formula else "a network"
    return f"{model} in {', '.join(unknown._names)}"


def _outline(statement: Statement) -> Signature:
    """These words are in files."""
    unknowns = statement.unknowns
    terms = ["Energy" if isinstance(one, Energy) else "Residual" for one in statement.terms]
    names, labels, named = tuple(statement.names), tuple(statement.labels), tuple(bool(one.name) for one in unknowns)
    bounds = [
        {at: list(one.domain._bounds[at]) for at in one._names} if isinstance(one, Field) else {} for one in unknowns
    ]
    shapes = {label: [list(one._shape.axes), one._shape.is_complex] for label, one in statement.compounds.items()}
    structure = *terms, *map(_kind, unknowns)
    unbounded = tuple(sorted({name for field in statement.all_fields for name in field.domain._unbounded}))
    constants = tuple((constant.name, value) for constant, value in statement.constants.items())
    return Signature({}, names, structure, labels, named, tuple(bounds), statement.groups, shapes, unbounded, constants)


def _solids(statement: Statement) -> tuple[str, ...]:
    domains = [unknown.domain if isinstance(unknown, Field) else None for unknown in statement.unknowns]
    texts = {domain: as_text(domain) if domain is not None and domain._solid else "" for domain in set(domains)}
    return tuple(texts[domain] for domain in domains)


def sign(statement: Statement, backend: Backend) -> Signature:
    return _outline(statement)._replace(fingerprint=fingerprint.take(statement, backend), solids=_solids(statement))


def difference(saved: Signature, statement: Statement, backend: Backend) -> str | None:
    """Return what sets the two problems apart, in words, or None if nothing does."""
    given = _outline(statement)
    if saved.structure != given.structure:
        return f"it has ({', '.join(saved.structure)}), not ({', '.join(given.structure)})"
    names = zip(saved.labels, given.labels, saved.named, given.named, strict=True)
    if any(old != new for old, new, *named in names if all(named)):
        return f"its unknowns are called {saved.labels}, not {given.labels}"
    if saved.bounds != given.bounds:
        return fingerprint.OTHER_NUMBERS
    return _DIFFERENCES[saved.fingerprint["version"]](saved.fingerprint, statement, backend)
