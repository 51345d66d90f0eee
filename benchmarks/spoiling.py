"""The suite's problems, spoiled on purpose, with the true and the estimated error of each run."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

import engd_np as engd
from engd_np._cells.polynomials import Cells
from engd_np._language import FieldValue, walk
from engd_np.suite import Case, problems

ROUND_OFF = 1e-12
"""Below this, neither the true errors nor the estimates are known to a factor of 3."""
POINTS, POINTS_IN_CELL = 3000, 20
POINTS_IN_MANY_DIMENSIONS = 100_000
"""There, a few corners may hold most of the error."""
CORNER = 1e-2
"""Of the domain: smaller cells are left out, as a pressure at a corner may have no L2 norm."""

SPOILERS = {
    "2 neurons": {"hidden": (2,), "max_iterations": 200},
    "4 neurons": {"hidden": (4,), "max_iterations": 60},
    "12 neurons": {"hidden": (12,), "max_iterations": 60},
    "12 neurons, shifted unit": {"hidden": (12,), "shift": 300, "max_iterations": 25},
    "few points": {"hidden": (16,), "points": 10, "max_iterations": 40},
    "fixed, 8 iterations": {"adapt": False, "max_iterations": 8},
    "2 iterations": {"max_iterations": 2},
    "tol=0.1": {"tol": 0.1},
    "tol=1e-3, shifted unit": {"tol": 1e-3, "shift": 300},
    "tol=1e-6": {"tol": 1e-6},
}


def bratu(share):
    """At this share of the load at its fold. Beyond it there is no solution."""
    from scipy.optimize import brentq

    line = engd.Box(x=(0, 1))
    (x,), u, load = line.coordinates, engd.Field(line), 3.513830719125161 * share
    problem = engd.Problem(engd.Residual(u.diff(x, x) + load * np.exp(u), line), engd.Residual(u, line.boundary))
    if share > 1:
        return Case(problem)
    root = brentq(lambda at: at - np.sqrt(2 * load) * np.cosh(at / 4), 0, 4.798714561, xtol=1e-15)
    return Case(problem, {u: -2 * np.log(np.cosh((x - 0.5) * root / 2) / np.cosh(root / 4))})


def resonator(detuning):
    """A string that is driven so far from its first resonance, on which there is no solution."""
    line = engd.Box(x=(0, 1))
    (x,), u, k = line.coordinates, engd.Field(line), np.pi + detuning
    problem = engd.Problem(engd.Residual(u.diff(x, x) + k**2 * (u - 1), line), engd.Residual(u, line.boundary))
    return Case(problem, {u: 1 - np.cos(k * (x - 0.5)) / np.cos(k / 2)} if detuning else None)


PUSHED = {f"fold at {share}": (bratu, share) for share in (0.9, 0.999, 1.0001, 1.01)}
PUSHED |= {f"resonance at {detuning}": (resonator, detuning) for detuning in (0.1, 1e-3, 0)}
NAMES = [name for name, case in problems.items() if isinstance(case.problem, engd.Problem)] + list(PUSHED)


@cache
def case_of(name):
    return PUSHED[name][0](PUSHED[name][1]) if name in PUSHED else problems[name]


@cache
def truths(name):
    """For each unknown, its true values as a function of points. Where the suite knows only a few values, the solution
    with no options stands in, and its error at those is the least that can be measured."""
    case, least = case_of(name), ROUND_OFF
    if case.truth is None:
        return None, least
    if {"inverse", "pinnacle"} <= set(case.tags):  # their noise sets their errors, and no estimate holds that
        least = np.inf
    known = dict(case.truth.items())
    unknowns = [one for one in case.problem._unknowns if name != "reaction-undetermined" or one._free]
    if all(one in known for one in unknowns):
        best = engd.solve(engd.Problem(engd.Residual(engd.Parameter(1) - 1)))
    else:
        best = engd.solve(case.problem)
        least = max(least, 30 * case.error(best))
    return {one: partial(best, known.get(one, one)) for one in unknowns}, least


def fresh_points(field, model):
    """With their weights. On a line or in a box they go cell by cell, as an error may lie in a thin layer."""
    rng, names = np.random.default_rng(15), field._names
    mesh = model.meshed and model.meshed.mesh
    is_tiled = (
        mesh and isinstance(field.domain, engd.Box) and np.allclose(mesh.bounds, [*field.domain._bounds.values()])
    )
    if not (is_tiled and (len(names) == 1 or type(model) is Cells)):
        rule = field.domain._rule(POINTS if len(names) <= 3 else POINTS_IN_MANY_DIMENSIONS, rng, "random")
        return engd.Points(**rule.points), rule.measure / rule.measure.sum()
    shares = mesh.shares.prod(axis=1) * (mesh.shares.max(axis=1) > CORNER * (len(names) > 1))
    counts = np.ceil(POINTS * shares + POINTS_IN_CELL * (shares > 0)).astype(int)
    boxes, weights = np.repeat(mesh.boxes, counts, axis=0), np.repeat(shares / np.maximum(counts, 1), counts)
    return engd.Points(**dict(zip(names, rng.uniform(*boxes.T), strict=True))), weights / weights.sum()


def restated(problem, hidden=None, points=None, shift=0):
    """With other models and points, and each field u as w = 1000·(u + shift); and what now stands for each unknown."""
    factor, fields = 1000 if shift else 1, [one for one in problem._unknowns if isinstance(one, engd.Field)]
    new = {one: engd.Field(one.domain, hidden=hidden or one._hidden) for one in fields if not one._formula}
    done = {}
    for node in walk([*(term.expression for term in problem._terms.values()), *problem._unknowns]):
        if isinstance(node, FieldValue) and node._field in new:
            value = new[node._field]._value(node._orders, *node._args)
            done[node] = value / factor - shift * (not any(node._orders))
        else:
            is_leaf = isinstance(node, FieldValue) or not (node._varies and node._args)
            done[node] = node if is_leaf else node._maker()(*(done[arg] for arg in node._args))

    def again(term):
        count = points * max(term.domain._dimension, 1) if points and term.domain and not term._given else term.points
        options = {"weight": term.weight} if isinstance(term, engd.Residual) else {}
        return type(term)(done[term.expression], term.domain, points=count, **options)

    return engd.Problem(*map(again, problem._terms.values())), done


class Run(NamedTuple):
    name: str
    spoiler: str
    model: str
    success: bool
    to_variation: float
    """The true error, relative to the field's variation; inf if there is no solution, or it has not reached the end."""
    error: float
    """The true relative L2 error,"""
    estimate: float
    """and `solution.error()`."""
    least: float
    message: str

    @property
    def is_misjudged(self):
        return self.to_variation > 1e-2 if self.success else self.to_variation < 1e-4

    @property
    def is_measurable(self):
        return self.least < self.error < np.inf


def run(name, spoiler, seed=0):
    options, (true, least) = dict(SPOILERS[spoiler]), truths(name)
    changes = {key: options.pop(key) for key in ("hidden", "points", "shift") if key in options}
    problem, standing = restated(case_of(name).problem, **changes)
    solution, errors = engd.solve(problem, seed=seed, **options), [[np.inf, np.inf]] * (true is None)
    models = dict(zip(case_of(name).problem._unknowns, solution._fields.models, strict=True))
    for one, truth in (true or {}).items():
        points, weights = fresh_points(one, models[one]) if one._free else (None, 1.0)
        values = truth(points)
        shift = changes.get("shift", 0) * bool(points and not one._formula)
        found = solution(standing[one], points)
        found = found * np.sign(np.sum(found * values)) if name == "eigenvalue" else found  # either sign is right
        own = found - values, values + shift, values - np.sum(weights * values) * bool(points)
        error, size, variation = (np.sqrt(np.sum(weights * part**2)) for part in own)
        errors.append([error / variation, error / size] if variation > 1e-9 else [error, error / max(size, 1)])
    to_variation, error = np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(axis=0).tolist()
    model = type(solution._fields.models[0]).__name__
    model = {"Cells": "cells", "Windows": "windows", "Formula": "own function"}.get(model, "network")
    return Run(name, spoiler, model, solution.success, to_variation, error, solution.error(), least, solution.message)


def ratios(runs):
    """Of estimate to truth, above round-off. NaN where there is no estimate."""
    return np.array([own.estimate / own.error for own in runs if own.is_measurable])
