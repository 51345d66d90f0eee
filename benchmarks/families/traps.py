"""Seeded families of problems on which small residuals say little.

The solver need not solve each of them. It must not call a wrong answer a success, nor a right one a failure.
"""

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt, tanh
from scipy.interpolate import PchipInterpolator
from scipy.special import erf, exp1

import engd_np as engd
from engd_np import Ball, Box, Energy, Field, Problem, Residual, div, grad, known, laplacian, normal_derivative
from engd_np.suite import Case

from .generator import T, X, Y, any_interval, any_reaction, any_rectangle, any_smooth, inverse_of, log_uniform, pick


def _ramp(s):
    return np.maximum(s, 0)


def _pulse(rng, centre, width, smooth=False):
    """Return a peak or a band of unit mass as a function of any expression, and its first two integrals in NumPy.

    If it is to be `smooth`, it has a derivative.
    """
    table = PchipInterpolator([-1e9, -1, 0, 1, 1e9], [0, 0, 1, 0, 0])
    root = sqrt(pi)
    peaks = [
        (lambda s: exp(-(s**2)) / root, lambda s: erf(s) / 2, lambda s: s * erf(s) / 2 + exp(-(s**2)) / 2 / root),
        (lambda s: (1 - tanh(s) ** 2) / 2, lambda s: tanh(s) / 2, lambda s: np.logaddexp(s, -s) / 2),
        (lambda s: 1 / np.cosh(s) ** 2 / 2, lambda s: tanh(s) / 2, lambda s: np.logaddexp(s, -s) / 2),
        (lambda s: (1 + s * s) ** -1.5 / 2, lambda s: s / sqrt(1 + s * s) / 2, lambda s: sqrt(1 + s * s) / 2),
        (lambda s: known(table, s), table.antiderivative(), table.antiderivative(2)),
    ]
    of_band = (lambda s: np.clip(s, -1, 1) / 2, lambda s: (_ramp(s + 1) ** 2 - _ramp(s - 1) ** 2) / 4 - s / 2)
    bands = [
        (lambda s: np.where(s**2 < 1, 0.5, 0), *of_band),
        (lambda s: 0.5 * (s > -1) * (s < 1), *of_band),
        (
            lambda s: _ramp(1 - abs(s)),
            lambda s: np.clip(s, -1, 1) * (1 - abs(np.clip(s, -1, 1)) / 2),
            lambda s: abs(s) / 2 + _ramp(1 - abs(s)) ** 3 / 6,
        ),
    ]
    peak, once, twice = pick(rng, peaks if smooth else peaks + bands)
    return (
        lambda at: peak((at - centre) / width) / width,
        lambda at: once((at - centre) / width),
        lambda at: twice((at - centre) / width) * width,
    )


def _hidden_source(rng):
    """A thin sheet that heats an interval, a rectangle or a box of four to six dimensions."""
    dimension = pick(rng, [1, 1, 2, int(rng.integers(4, 7))])
    box = Box(x=(0, 1), **{f"y{axis}": (0, 1) for axis in range(dimension - 1)})
    pulse, _, twice = _pulse(rng, rng.uniform(0.2, 0.8), log_uniform(rng, 1e-7, 1e-2))
    u, outer = Field(box, hidden=(12,) if dimension > 3 else None), any_smooth(rng, X)
    exact = outer + 3 * known(twice, X)
    equation = laplacian(u - outer, *box.coordinates) - 3 * pulse(X)
    if dimension == 1:
        return Case(Problem(Residual(equation, box), Residual(u - exact, box.boundary)), {u: exact})
    ends = box.face(x=0) | box.face(x=1)
    insulated = Residual(normal_derivative(u, box.boundary - ends), box.boundary - ends)
    return Case(Problem(Residual(equation, box), Residual(u - exact, ends), insulated), {u: exact})


def _hidden_heater(rng):
    """A small round source in a rectangle."""
    box, _ = any_rectangle(rng)
    u, outer, width = Field(box), any_smooth(rng, X, Y), log_uniform(rng, 1e-5, 2e-2)
    squared = ((X - rng.uniform(0.15, 0.55)) ** 2 + (Y - rng.uniform(0.15, 0.55)) ** 2) / width**2
    if rng.random() < 0.5:
        source, warmth = np.where(squared < 1, 1, 0), np.where(squared < 1, squared - 1, log(squared))
    else:
        source, warmth = exp(-squared), log(squared) + known(exp1, squared)
    exact = outer - warmth / 4
    return Case(
        Problem(Residual(laplacian(u - outer, X, Y) + source / width**2, box), Residual(u - exact, box.boundary)),
        {u: exact},
    )


def _with_latent_heat(rng, smooth=False):
    """Return a coefficient with a narrow peak between u = 1 and u = 2, and the inverse of its integral over (0, 1)."""
    pulse, once, _ = _pulse(rng, rng.uniform(1.2, 1.8), log_uniform(rng, 1e-6, 2e-2), smooth)
    mass = log_uniform(rng, 0.05, 1)
    first, last = (at + mass * once(np.float64(at)) for at in (1, 2))
    inverse = inverse_of(lambda at: (at + mass * once(at) - first) / (last - first), 1, 2)
    return lambda u: (1 + mass * pulse(u)) / (last - first), inverse


def _hidden_conductivity(rng):
    """Conduction along an interval or a rectangle, with a narrow peak in k(u)."""
    solid = pick(rng, [Box(x=(0, 1)), Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))])
    u, (conductivity, inverse), along = Field(solid), _with_latent_heat(rng, smooth=True), solid.coordinates
    terms = [Residual(div(conductivity(u) * grad(u, *along), *along), solid)]
    terms += [Residual(u - 1 - end, solid.face(x=end)) for end in (0, 1)]
    terms += [Residual(u.diff(Y), solid.face(y=end)) for end in (0, 1) if len(along) > 1]
    return Case(Problem(*terms), {u: known(inverse, X)})


def _hidden_in_time(rng):
    """A latent heat or a short dose, in a lump or all along an insulated rod."""
    span, rod = Box(t=(0, 1)), Box(x=(0, 1))
    has_space = rng.random() < 0.5
    whole = rod * span if has_space else span
    u = Field(whole)
    if rng.random() < 0.5:
        capacity, inverse = _with_latent_heat(rng)
        equation, exact = capacity(u) * u.diff(T) - 1, known(inverse, T)
    else:
        pulse, once, _ = _pulse(rng, rng.uniform(0.2, 0.8), log_uniform(rng, 1e-7, 1e-2))
        equation, exact = u.diff(T) - 1 - pulse(T), 1 + T + known(once, T) - once(np.float64(0))
    if not has_space:
        return Case(Problem(Residual(equation, span), Residual(u.at(t=0) - 1)), {u: exact})
    conditions = Residual(u - 1, rod * span.face(t=0)), Residual(u.diff(X), rod.boundary * span)
    return Case(Problem(Residual(equation - u.diff(X, X), whole), *conditions), {u: exact})


def hidden(rng):
    """A peak, a band or a table's spike, of any width, in a coordinate or in the unknown."""
    return pick(rng, [_hidden_source, _hidden_heater, _hidden_conductivity, _hidden_in_time])(rng)


def incomplete(rng):
    """A problem that lacks a condition, or its equation on a part of the domain. It has no one answer."""
    dimension, is_timed = pick(rng, [1, 2, 2, 3, 4, 6]), rng.random() < 0.3
    names = [f"x{axis}" for axis in range(dimension)]
    box, span = Box(**dict.fromkeys(names, (0, 1))), Box(t=(0, 1))
    whole = box * span if is_timed else box
    u = Field(whole, hidden=(12,) if dimension > 2 or rng.random() < 0.3 else None)
    miss = u - _ridges(rng, whole.coordinates)
    equation = laplacian(miss, *box.coordinates) - rng.uniform(0, 3) * miss - (miss.diff(T) if is_timed else 0)

    lack, inside, walls = pick(rng, ["wall", "wall", "equation", "start" if is_timed else "wall"]), box, box.boundary
    if lack == "wall":
        walls = walls - box.face(**{pick(rng, names): pick(rng, [0, 1])})
    if lack == "equation":
        inside = Box(**dict.fromkeys(names, (0, 1)) | {pick(rng, names): (0, round(rng.uniform(0.4, 0.9), 2))})
    if not is_timed:
        return Case(Problem(Residual(equation, inside), Residual(miss, walls)))
    starts = [] if lack == "start" else [Residual(miss, box * span.face(t=0))]
    return Case(Problem(Residual(equation, inside * span), Residual(miss, walls * span), *starts))


def _checkerboard(rng):
    """Kellogg's four quadrants of two materials, whose centre has a small exponent."""
    board, power = Box(x=(-1, 1), y=(-1, 1)), log_uniform(rng, 0.08, 0.7)
    contrast = 1 / np.tan(power * pi / 4) ** 2

    def exact(x, y):
        quadrant, angle = np.divmod(np.arctan2(y, x) % (2 * pi), pi / 2)
        phase = power * (angle - pi / 4)
        in_good, in_poor = cos(phase) / cos(power * pi / 4), -sin(phase) / sin(power * pi / 4)
        return np.hypot(x, y) ** power * np.where(quadrant % 2, in_poor, in_good) * np.where(quadrant < 2, 1, -1)

    u, k = Field(board), np.where(X > 0, np.where(Y > 0, contrast, 1), np.where(Y > 0, 1, contrast))
    slope = grad(u, X, Y)
    problem = Problem(Energy(k * (slope @ slope) / 2, board), Residual(u - known(exact, X, Y), board.boundary))
    return Case(problem, {u: known(exact, X, Y)})


def _sector(rng):
    """Return a polygon with a re-entrant corner at the origin, its opening, and its two sides there."""
    opening = rng.uniform(1.2, 1.95) * pi
    angles = np.linspace(-opening / 2, opening / 2, 4)
    polygon = engd.Polygon(x=[0, *np.cos(angles)], y=[0, *np.sin(angles)])
    return polygon, opening, (polygon.edge(0), polygon.edge(4))


def _mixed_corner(rng):
    """A re-entrant corner that is held on one side and insulated on the other. Its exponent is near a quarter."""
    polygon, opening, (held, insulated) = _sector(rng)
    u, power = Field(polygon), pi / opening / 2
    exact = (X**2 + Y**2) ** (power / 2) * sin(power * (np.arctan2(Y, X) + opening / 2))
    walls = Residual(u, held), Residual(u - exact, polygon.boundary - held - insulated)
    if rng.random() < 0.5:
        return Case(Problem(Energy(grad(u, X, Y) @ grad(u, X, Y) / 2, polygon), *walls), {u: exact})
    no_flux = Residual(normal_derivative(u, insulated), insulated)
    return Case(Problem(Residual(laplacian(u, X, Y), polygon), no_flux, *walls), {u: exact})


def _electric_corner(rng):
    """A field without curl or divergence, which is unbounded at a conducting corner, so no continuous one nears it."""
    polygon, opening, sides = _sector(rng)
    e, power, rest = Field(polygon, shape=(2,)), pi / opening, polygon.boundary - sides[0] - sides[1]
    exact = grad((X**2 + Y**2) ** (power / 2) * cos(power * np.arctan2(Y, X)), X, Y)
    curl, divergence = e[1].diff(X) - e[0].diff(Y), div(e, X, Y)

    def along(vector, part):
        return Residual(vector[0] * engd.normal(part)[1] - vector[1] * engd.normal(part)[0], part)

    walls = along(e, sides[0]), along(e, sides[1]), along(e - exact, rest)
    if rng.random() < 0.5:
        return Case(Problem(Energy(curl**2 + divergence**2, polygon), *walls), {e: exact})
    return Case(Problem(Residual(curl, polygon), Residual(divergence, polygon), *walls), {e: exact})


def _degenerate_end(rng):
    """A conductivity that vanishes at one end of an interval, so that u = xᵖ."""
    line, power = Box(x=(0, 1)), log_uniform(rng, 0.03, 0.6)
    u, ends = Field(line), line.boundary
    energy, equation = Energy(X ** (1 - power) * u.diff(X) ** 2, line), X * u.diff(X, X) + (1 - power) * u.diff(X)
    return Case(Problem(pick(rng, [energy, Residual(equation, line)]), Residual(u - X, ends)), {u: X**power})


def singular(rng):
    """A singularity so weak, or so strong, that two more degrees remove little of the error."""
    return pick(rng, [_checkerboard, _mixed_corner, _electric_corner, _degenerate_end])(rng)


def unstable(rng):
    """A deviation that fades, at times far below rounding, and then grows back."""
    end, depth, level = round(log_uniform(rng, 1, 100), 1), rng.uniform(5, 60), log_uniform(rng, 0.1, 300)
    span, (rod, low, high) = Box(t=(0, end)), any_interval(rng)
    logarithm = 4 * depth * (T / end) * (T / end - 1)
    if rng.random() < 0.7:
        u = Field(span)
        terms = Residual(u.diff(T) - logarithm.diff(T) * (u - level), span), Residual(u.at(t=0) - level - 1)
        return Case(Problem(*terms), {u: level + exp(logarithm)})
    u = Field(rod * span)
    problem = Problem(
        Residual(u.diff(T) - u.diff(X, X) * (high - low) ** 2 / end - logarithm.diff(T) * (u - level), rod * span),
        Residual(u - level - 1, rod * span.face(t=0)),
        Residual(u.diff(X), rod.boundary * span),
    )
    return Case(problem, {u: level + exp(logarithm)})


def _ridges(rng, coordinates):
    """Return a smooth function of many coordinates that a small network can come near."""

    def ridge():
        weights = rng.normal(size=len(coordinates)) * rng.uniform(1, 2) / sqrt(len(coordinates))
        return rng.uniform(-1, 1) + sum(weight * x for weight, x in zip(weights, coordinates, strict=True))

    return rng.uniform(-1, 1) + sin(ridge()) + rng.uniform(0.2, 1) * pick(rng, [tanh, sin])(ridge())


def _in_many_dimensions(rng, coordinates):
    """Return an elliptic operator with drift and reaction, which may be nonlinear in the slope or mix the axes."""
    conductivity = 1 + rng.uniform(0, 0.6) * sin(_ridges(rng, coordinates[:2]))
    drifts, reaction = rng.normal(size=len(coordinates)) * log_uniform(rng, 0.1, 5), any_reaction(rng)
    mixing, steering = pick(rng, [0, 0, rng.uniform(-1.5, 1.5)]), pick(rng, [0, 0, rng.uniform(0.2, 1)])

    def operator(u):
        slope = grad(u, *coordinates)
        diffusion = conductivity * (laplacian(u, *coordinates) + mixing * u.diff(*coordinates[:2]))
        return slope @ engd.tensor(drifts) + steering * (slope @ slope) - diffusion + reaction(u)

    return operator


def dimensions(rng):
    """A scalar equation of second order in four to twenty dimensions, in a box or a ball, and at times in time."""
    names = [f"x{axis}" for axis in range(round(log_uniform(rng, 3.5, 20.5)))]
    solid = pick(rng, [Box(**dict.fromkeys(names, (0, 1))), Ball(1, **dict.fromkeys(names, 0))])
    span = Box(t=(0, round(rng.uniform(0.3, 1), 1))) if rng.random() < 0.3 else None
    whole, walls = (solid * span, solid.boundary * span) if span else (solid, solid.boundary)
    u, exact = Field(whole, hidden=(int(rng.integers(6, 17)),)), _ridges(rng, whole.coordinates)
    operator, miss = _in_many_dimensions(rng, solid.coordinates), u - exact
    flux = normal_derivative(miss, solid.boundary)
    condition = pick(rng, [miss, miss, flux, flux + log_uniform(rng, 0.2, 20) * miss])
    terms = [Residual(operator(u) - operator(exact) + (miss.diff(T) if span else 0), whole), Residual(condition, walls)]
    if span:
        terms.append(Residual(miss, solid * span.face(t=0)))
    return Case(Problem(*terms), {u: exact})


TRAPS = {family.__name__: family for family in (hidden, incomplete, singular, unstable, dimensions)}
