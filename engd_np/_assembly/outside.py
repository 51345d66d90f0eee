"""Places at which a field has no meaning."""

import warnings
from collections.abc import Mapping
from itertools import product

import numpy as np

from .._backend import HostArray
from .._geometry import SPACE, Locations, Mesh, Rule
from .._language import Box, Domain, Expression, Field, FieldValue, Points, is_pointwise, walk
from .evaluator import Site
from .integrals import quadrature
from .sampling import places_of

_SLACK = 1e-5
"""Coordinates that were rounded to six digits may miss a domain by this share of it."""


def are_outside(domain: Domain, points: Locations) -> np.ndarray:
    """Mark the points that are further outside than any that were meant for its boundary could be."""
    slack = {name: np.inf if name in domain._unbounded else _SLACK * np.ptp(domain._bounds[name]) for name in points}
    beyond = [abs(at - np.clip(at, *domain._bounds[name])) > slack[name] for name, at in points.items()]
    found = np.asarray(np.any(beyond, axis=0))
    if isinstance(domain, Box) or not domain._solid or len(points) > SPACE + 1:
        return found
    doubtful = np.flatnonzero(~found)
    slack = {name: 0.0 if name in domain._unbounded else length for name, length in slack.items()}
    for shifts in product((0, 1, -1), repeat=len(points)):
        if len(doubtful):
            moved = {
                name: at[doubtful] + sign * slack[name] for (name, at), sign in zip(points.items(), shifts, strict=True)
            }
            doubtful = doubtful[~domain._inside(moved)]
    found[doubtful] = True
    return found


def _warning(what: str, field: Field, points: Locations, strays: np.ndarray) -> str:
    first = ", ".join(f"{name}={at[strays.argmax()]:.6g}" for name, at in points.items())
    return (
        f"{what} takes {field!r} outside its domain, {field.domain}, at {strays.sum():,} of {len(strays):,} "
        f"points, such as {first}; its values there mean nothing"
    )


def has_region(field: Field) -> bool:
    """A user's own function may hold anywhere, and `Points` mark out no region."""
    return not field._formula and not isinstance(field.domain, Points)


def warn_if_outside(expression: Expression, rule: Rule, what: str) -> None:
    leaves = (node for node in walk([expression], is_pointwise) if isinstance(node, FieldValue))
    for field, args in {(leaf._field, leaf._args): None for leaf in leaves if has_region(leaf._field)}:
        points = dict(zip(field._names, places_of(args, Site.of(rule), quadrature(1.0)), strict=True))
        if (strays := are_outside(field.domain, points)).any():
            warnings.warn(_warning(what, field, points, strays), stacklevel=4)
            return


class Strays:
    """Outside a field's domain, a network that the user chose may extrapolate, and all else is NaN."""

    def __init__(self, meshes: Mapping[Field, Mesh], extrapolates: bool) -> None:
        """The fields on all of space that have these `meshes` are zero beyond them."""
        self.warning = ""
        self._meshes = meshes
        self._extrapolates = extrapolates

    def __call__(self, field: Field, places: HostArray) -> HostArray | None:
        """Return the factors on the field's values at these places, if any."""
        factors = np.where(self._meshes[field].are_beyond(places), 0.0, 1.0) if field in self._meshes else None
        points = dict(zip(field._names, places, strict=True))
        if not has_region(field) or not (strays := are_outside(field.domain, points)).any():
            return factors
        if self._extrapolates and (field._hidden or field._activation):
            self.warning = self.warning or _warning("the expression", field, points, strays)
            return None
        return np.where(strays, np.nan, 1.0 if factors is None else factors)
