"""A warning for places at which a field has no meaning."""

import warnings
from itertools import product

import numpy as np

from .._geometry import SPACE, Locations, Rule
from .._language import Box, Domain, Expression, FieldValue, Points, is_pointwise, walk
from .evaluator import Site, given_values
from .integrals import quadrature

_SLACK = 1e-5
"""Coordinates that were rounded to six digits may miss a domain by this share of it."""


def are_outside(domain: Domain, points: Locations) -> np.ndarray:
    """Mark the points that are further outside than any that were meant for its boundary could be."""
    slack = {name: _SLACK * np.ptp(domain._bounds[name]) for name in points}
    beyond = [abs(at - np.clip(at, *domain._bounds[name])) > slack[name] for name, at in points.items()]
    found = np.asarray(np.any(beyond, axis=0))
    if isinstance(domain, Box) or not domain._solid or len(points) > SPACE + 1:
        return found
    doubtful = np.flatnonzero(~found)
    for shifts in product((0, 1, -1), repeat=len(points)):
        if len(doubtful):
            moved = {
                name: at[doubtful] + sign * slack[name] for (name, at), sign in zip(points.items(), shifts, strict=True)
            }
            doubtful = doubtful[~domain._inside(moved)]
    found[doubtful] = True
    return found


def warn_if_outside(expression: Expression, rule: Rule, what: str) -> None:
    """A user's own function may hold anywhere."""
    leaves = (node for node in walk([expression], is_pointwise) if isinstance(node, FieldValue))
    for field, args in {(leaf._field, leaf._args): None for leaf in leaves}:
        if field._formula or isinstance(field.domain, Points):
            continue
        given = given_values(args, Site.of(rule), quadrature(1.0))
        points = {name: given[arg] * np.ones(len(rule)) for name, arg in zip(field._names, args, strict=True)}
        if (strays := np.flatnonzero(are_outside(field.domain, points))).size:
            first = ", ".join(f"{name}={at[strays[0]]:.6g}" for name, at in points.items())
            warnings.warn(
                f"{what} takes {field!r} outside its domain, {field.domain}, at {len(strays):,} of {len(rule):,} "
                f"points, such as {first}; its values there mean nothing",
                stacklevel=4,
            )
            return
