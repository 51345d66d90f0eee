"""Seeded families of energies with known answers: in solids, over several materials, and under a constraint."""

from functools import reduce
from operator import mul, or_

import numpy as np

import engd_np as engd
from engd_np import Ball, Box, Constraint, Ellipsoid, Energy, Field, Problem, Residual, div, grad, inside
from engd_np.suite import Case

from .generator import any_positive, any_smooth, log_uniform, pick

X, Y, Z = SPACE = Box(x=(0, 1), y=(0, 1), z=(0, 1)).coordinates


def _any_part(rng):
    """Return a plate that may be joined to a wall and a boss, drilled and hollowed, with its plate.

    Also return a harmonic function that is singular on its re-entrant edge, and in its hole and its hollow.
    """
    length, width, height = rng.uniform([1.2, 0.6, 0.25], [2, 1.2, 0.6]).round(2)
    part = plate = Box(x=(0, length), y=(0, width), z=(0, height))
    is_joined, is_drilled, is_hollow = pick(rng, [[bool(kind & bit) for bit in (1, 2, 4)] for kind in range(1, 8)])
    singular = 0
    if is_joined:
        foot = round(length - rng.uniform(0.15, 0.35), 2)
        part |= Box(x=(foot, length), y=(0, width), z=(0, round(height + rng.uniform(0.3, 0.9), 2)))
        along, across = X - foot - (Z - height), X - foot + (Z - height)  # the angle's cut lies in the void
        singular += (along**2 + across**2) ** (1 / 3) * np.sin(2 / 3 * np.arctan2(across, along))
        if rng.random() < 0.5:
            low, high = np.sort(rng.uniform([0, 0.5], [0.4, 1]) * width).round(2)
            part |= Box(x=(0.2, round(rng.uniform(0.5, 1.1), 2)), y=(low, high), z=(-0.3, 0))
    if is_drilled:
        radius, x, y = rng.uniform([0.05, 0.25, 0.35 * width], [0.18, 0.45, 0.65 * width])
        part -= Ball(radius, x=x, y=y) * Box(z=(-1, 1))
        singular += 0.2 * np.log((X - x) ** 2 + (Y - y) ** 2)
    if is_hollow:  # it may break through the plate's faces
        radius, x, y, z = rng.uniform([0.06, 0.85, 0.2 * width, 0.2 * height], [0.2, 1, 0.8 * width, 0.8 * height])
        part -= Ball(radius, x=x, y=y, z=z)
        singular += radius / np.sqrt((X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2)
    return part, plate, singular


def solid(rng):
    """Heat or elasticity in such a part. One face is held, and all the rest of its surface is loaded."""
    part, plate, singular = _any_part(rng)
    held, normal = plate.face(x=0), engd.tensor(list(engd.normal(part.boundary)))
    if rng.random() < 0.5:
        u, exact = Field(part), any_smooth(rng, *SPACE) + singular
        conductivity = pick(rng, [1, any_positive(rng, *SPACE)])
        flux = conductivity * grad(exact, *SPACE)
        density = conductivity * (grad(u, *SPACE) @ grad(u, *SPACE)) / 2 + div(flux, *SPACE) * u
        load = flux @ normal * u
    else:
        u, modulus = Field(part, shape=(3,)), log_uniform(rng, 0.5, 10)
        exact = engd.tensor([any_smooth(rng, *SPACE) for _ in SPACE])

        def stress(own):
            strain = (grad(own, *SPACE) + grad(own, *SPACE).T) / 2
            return 2 * strain + modulus * strain.trace() * engd.tensor(np.eye(3))

        density = (stress(u) @ grad(u, *SPACE)).trace() / 2 + div(stress(exact), *SPACE) @ u
        load = stress(exact) @ normal @ u
    return Case(Problem(Energy(density, part), Energy(-load, part.boundary), Residual(u - exact, held)), {u: exact})


def _any_shape(rng, centre, size):
    """Return an ellipsoid, or in the plane maybe a triangle or a box, and a function that vanishes on its boundary."""
    at = dict(zip("xyz", centre, strict=False))
    offsets = [along - middle for along, middle in zip(SPACE, centre, strict=False)]
    sizes, kind = size * rng.uniform(0.4, 1, len(centre)), pick(rng, ["round", "round", "triangle", "box"])
    if kind == "round" or len(centre) > 2:
        return Ellipsoid(sizes, **at), 1 - sum((offset / own) ** 2 for offset, own in zip(offsets, sizes, strict=True))
    if kind == "box":
        box = Box(**{name: (at[name] - own, at[name] + own) for name, own in zip(at, sizes, strict=True)})
        return box, reduce(mul, (1 - (offset / own) ** 2 for offset, own in zip(offsets, sizes, strict=True)))
    angles = rng.uniform(0, 2 * np.pi) + 2 * np.pi / 3 * np.arange(3) + rng.uniform(-0.5, 0.5, 3)
    xs, ys = centre[:, None] + size * np.array([np.cos(angles), np.sin(angles)])
    sides = ((X - xs[k]) * (ys[k - 1] - ys[k]) - (Y - ys[k]) * (xs[k - 1] - xs[k]) for k in range(3))
    return engd.Polygon(x=xs, y=ys), reduce(mul, sides)


def inclusion(rng):
    """Other materials in a plate or a block, up to 1e6 times stiffer or softer. They may reach out of it."""
    dimension, contrast = pick(rng, [2, 2, 2, 3]), log_uniform(rng, 1e-6, 1e6)
    body = Box(**dict.fromkeys("xyz"[:dimension], (-1, 1)))
    coordinates, u = body.coordinates, Field(body)
    if rng.random() < 0.4:  # a ball in a uniform field, after Maxwell
        centre, radius, field = rng.uniform(-0.7, 0.7, dimension), rng.uniform(0.1, 0.6), rng.normal(size=dimension)
        offsets = engd.tensor(list(coordinates)) - engd.tensor(centre)
        is_in, load = inside(Ball(radius, **dict(zip("xyz", centre, strict=False)))), 0
        reach = np.where(is_in, 1, (radius**2 / (offsets @ offsets)) ** (dimension / 2))
        exact = engd.tensor(field) @ offsets * (1 - (contrast - 1) / (contrast + dimension - 1) * reach)
    else:
        corners = rng.permutation(np.indices((2,) * dimension).reshape(dimension, -1).T)[
            : rng.integers(1, 6 - dimension)
        ]
        centres = corners - 0.5 + rng.uniform(0, 0.35, corners.shape) * (2 * corners - 1)
        shapes, levels = zip(*(_any_shape(rng, centre, rng.uniform(0.15, 0.48)) for centre in centres), strict=True)
        is_in = reduce(or_, map(inside, shapes))
        potential = any_smooth(rng, *coordinates) * reduce(mul, levels)
        exact, load = potential / np.where(is_in, contrast, 1), -engd.laplacian(potential, *coordinates)
    slope = grad(u, *coordinates)
    density = np.where(is_in, contrast, 1) * (slope @ slope) / 2 - load * u
    return Case(Problem(Energy(density, body), Residual(u - exact, body.boundary)), {u: exact})


def contact(rng):
    """A string or a membrane that lies on an obstacle wherever a random function is negative."""
    body = pick(rng, [Box(x=(0, 2)), Box(x=(0, 1), y=(0, 1)), Box(x=(0, 1), y=(0, 1)), Ball(0.6, x=0.5, y=0.5)])
    coordinates, u = body.coordinates, Field(body)
    obstacle, level = any_smooth(rng, *coordinates), any_smooth(rng, *coordinates)
    level = level - level.at(**{name: rng.uniform(0.3, 0.7) for name in body._names})
    exact, force = obstacle + np.maximum(level, 0) ** 2, log_uniform(rng, 0.1, 100)
    slope, load = (
        grad(u, *coordinates),
        -engd.laplacian(obstacle, *coordinates) - np.where(level < 0, force, engd.laplacian(level**2, *coordinates)),
    )
    terms = Energy(slope @ slope / 2 - load * u, body), Residual(u - exact, body.boundary)
    return Case(Problem(*terms, Constraint(u >= obstacle, body)), {u: exact})


SOLIDS = {family.__name__: family for family in (solid, inclusion, contact)}
