"""Seeded families of problems with known answers.

Most are manufactured: the answer is drawn first, and the sources and the data of the conditions follow from it. The
others have closed forms. No problem has a second solution, as each is monotone or an initial-value problem, so a solver
that finds another is wrong.
"""

import numpy as np
from numpy import exp, pi, sin, tanh
from scipy.special import erf

import engd_np as engd
from engd_np import Ball, Box, Energy, Field, Parameter, Problem, Residual, div, grad, integral, normal_derivative
from engd_np.suite import Case

X, Y, T = Box(x=(0, 1), y=(0, 1), t=(0, 1)).coordinates

REACTIONS = [lambda u: u**3, np.sinh, exp, lambda u: 3 * tanh(u)]
"""Each of them rises with u."""


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def any_wave(rng, coordinates):
    return sin(rng.uniform(0, 2 * pi) + sum(rng.uniform(1, 4) * rng.choice([-1, 1]) * one for one in coordinates))


def any_smooth(rng, *coordinates):
    return rng.uniform(-1, 1) + any_wave(rng, coordinates) + rng.uniform(0.2, 0.8) * any_wave(rng, coordinates)


def any_positive(rng, *coordinates):
    """Return a coefficient between 0.4 and 1.6."""
    return 1 + rng.uniform(0, 0.6) * any_wave(rng, coordinates)


def any_reaction(rng):
    """Return a rising function of u, which is linear half of the time."""
    rate = rng.uniform(0.5, 3)
    nonlinear = pick(rng, REACTIONS) if rng.random() < 0.5 else lambda u: 0
    return lambda u: rate * u + nonlinear(u)


def _elliptic(rng, *coordinates):
    """Return an operator of diffusion, drift and reaction, which has a maximum principle."""
    conductivity, reaction = any_positive(rng, *coordinates), any_reaction(rng)
    drifts = rng.uniform(-3, 3, len(coordinates))

    def operator(u):
        diffusion = sum((conductivity * u.diff(along)).diff(along) for along in coordinates)
        drift = sum(speed * u.diff(along) for speed, along in zip(drifts, coordinates, strict=True))
        return drift - diffusion + reaction(u)

    return operator


def any_interval(rng):
    low = round(rng.uniform(-1, 1), 2)
    high = round(low + rng.uniform(0.7, 2.5), 2)
    return Box(x=(low, high)), low, high


def any_condition(rng, slope_of):
    """Return Dirichlet's, Neumann's, Robin's or a radiating condition, given how to take the outward slope."""
    transfer = log_uniform(rng, 0.2, 20)
    kinds = [
        lambda u: u,
        lambda u: u,
        slope_of,
        lambda u: slope_of(u) + transfer * u,
        lambda u: slope_of(u) + transfer * u + u**3,
    ]
    return pick(rng, kinds)


def _at_end(rng, u, exact, end, outward, span=None):
    condition = any_condition(rng, lambda own: outward * own.diff(X))
    return Residual((condition(u) - condition(exact)).at(x=end), span)


def _on_boundary(rng, u, exact, part, of=None):
    condition = any_condition(rng, lambda own: normal_derivative(own, part, of))
    return Residual(condition(u) - condition(exact), part)


def _two_conditions(rng, u, exact, line, low, high, span=None):
    """They are at the two ends, or periodic, or a value with an integral."""
    miss, kind = u - exact, pick(rng, ["ends", "ends", "ends", "periodic", "integral"])
    if kind == "periodic":
        return [Residual(own.at(x=low) - own.at(x=high), span) for own in (miss, miss.diff(X))]
    if kind == "integral" and span is None:
        return [Residual(miss.at(x=low)), Residual(integral(u, line) - integral(exact, line))]
    return [_at_end(rng, u, exact, low, -1, span), _at_end(rng, u, exact, high, 1, span)]


def _zoomed(u, exact, low, high, start, stop):
    """Return the truth on the whole interval, and on a thin part of it that random points would miss."""
    inside = start + (stop - start) * (X - low) / (high - low)
    return {u: exact, u.at(x=inside): exact.at(x=inside)}


def smooth(rng):
    """An equation of second order on an interval."""
    line, low, high = any_interval(rng)
    u, exact, operator = Field(line), any_smooth(rng, X), _elliptic(rng, X)
    conditions = _two_conditions(rng, u, exact, line, low, high)
    return Case(Problem(Residual(operator(u) - operator(exact), line), *conditions), {u: exact})


def layer(rng):
    """A boundary layer that no source gives away, as it solves the homogeneous equation."""
    line, low, high = any_interval(rng)
    u, width, outer = Field(line), log_uniform(rng, 1e-6, 1e-2), any_smooth(rng, X)
    end, inward = pick(rng, [(low, 1), (high, -1)])
    decay = exp(-inward * (X - end) / width)
    kind = pick(rng, ["drift", "reaction", "screening"])
    if kind == "screening":  # Poisson and Boltzmann's equation
        bulk = rng.uniform(0.5, 2)
        exact = bulk + 4 * np.arctanh(rng.uniform(0.2, 0.8) * decay)
        equation = width**2 * u.diff(X, X) - np.sinh(u - bulk)
    else:
        exact, miss = outer + rng.uniform(0.5, 2) * decay, u - outer
        if kind == "drift":
            equation = width * miss.diff(X, X) + inward * miss.diff(X)
        else:
            equation = width**2 * miss.diff(X, X) - miss
    problem = Problem(Residual(equation, line), Residual(u - exact, line.boundary))
    return Case(problem, _zoomed(u, exact, low, high, end, end + inward * 5 * width))


def peak(rng):
    """A narrow peak or a front inside an interval, which a source drives."""
    line, low, high = any_interval(rng)
    width, centre = log_uniform(rng, 1e-3, 5e-2), low + (high - low) * rng.uniform(0.3, 0.7)
    shape = pick(rng, [lambda s: exp(-(s**2)), lambda s: 1 / (1 + s**2), tanh])
    u, exact, operator = Field(line), any_smooth(rng, X) + shape((X - centre) / width), _elliptic(rng, X)
    conditions = _two_conditions(rng, u, exact, line, low, high)
    problem = Problem(Residual(operator(u) - operator(exact), line), *conditions)
    return Case(problem, _zoomed(u, exact, low, high, centre - 3 * width, centre + 3 * width))


def steep(rng):
    """A source that grows so fast with u that the solution would blow up just beyond one end of its interval."""
    line, low, high = any_interval(rng)
    u, gap, size = Field(line), log_uniform(rng, 1e-9, 1e-2), log_uniform(rng, 0.02, 2)
    end, inward = pick(rng, [(low, 1), (high, -1)])
    distance = inward * (X - end) + gap
    if rng.random() < 0.7:
        wavenumber = rng.uniform(0.5, 2) / (high - low)
        exact, source = -2 * size * np.log(sin(wavenumber * distance) / wavenumber), 2 * size * exp(u / size)
    else:
        exact, source = size / distance**0.5, 0.75 * u**5 / size**4
    ends = [Residual((u - exact).at(x=at)) for at in (low, high)]
    truth = _zoomed(u, exact, low, high, end, end + inward * 5 * gap)
    return Case(Problem(Residual(u.diff(X, X) - source, line), *ends), truth)


def inverse_of(rising, low, high):
    """Return the inverse of a rising function between these bounds, by bisection."""

    def inverse(targets):
        below, above = np.full(len(targets), float(low)), np.full(len(targets), float(high))
        for _ in range(60):
            middle = (below + above) / 2
            is_short = rising(middle) < targets
            below, above = np.where(is_short, middle, below), np.where(is_short, above, middle)
        return below

    return inverse


def _with_a_step(rng, low, high):
    """Return a function of slope 1 that climbs by a further step somewhere, and its slope, which has a narrow peak."""
    centre, width = low + (high - low) * rng.uniform(0.2, 0.8), (high - low) * log_uniform(rng, 1e-5, 3e-2)
    height = (high - low) * log_uniform(rng, 0.05, 2)
    step, peak = pick(rng, [(np.arctan, lambda s: 1 / (1 + s**2)), (erf, lambda s: 2 / pi**0.5 * exp(-(s**2)))])
    return (
        lambda at: at + height * step((at - centre) / width),
        lambda at: 1 + height / width * peak((at - centre) / width),
    )


def material(rng):
    """Conduction with no source. The resistance has a narrow peak in x, or the conductivity has one in u."""
    line, low, high = any_interval(rng)
    u = Field(line)
    if rng.random() < 0.5:
        rise, resistance = _with_a_step(rng, low, high)
        exact, flux, ends = rise(X), u.diff(X) / resistance(X), (rise(low), rise(high))
    else:
        kirchhoff, conductivity = _with_a_step(rng, *(ends := (1, 2)))
        linear = kirchhoff(1) + (kirchhoff(2) - kirchhoff(1)) * (X - low) / (high - low)
        exact, flux = engd.known(inverse_of(kirchhoff, *ends), linear), conductivity(u) * u.diff(X)
    conditions = Residual(u.at(x=low) - ends[0]), Residual(u.at(x=high) - ends[1])
    return Case(Problem(Residual(flux.diff(X), line), *conditions), {u: exact})


def kink(rng):
    """A thin place that no source gives away: a rounded corner, or a step that a coefficient makes."""
    line, low, high = any_interval(rng)
    u, centre, width = Field(line), low + (high - low) * rng.uniform(0.2, 0.4), log_uniform(rng, 1e-5, 1e-2)
    width = float(np.float32(width))  # its square is then exact. The step amplifies any rounding of that
    s = (X - centre) / width
    if rng.random() < 0.5:
        exact, equation = width * np.logaddexp(s, -s), width * u.diff(X, X) + u.diff(X) ** 2 - 1
    else:
        exact, equation = s / np.sqrt(1 + s**2), width**2 * u.diff(X, X) + 3 * u / (1 + s**2) ** 2
    problem = Problem(Residual(equation, line), Residual(u - exact, line.boundary))
    return Case(problem, _zoomed(u, exact, low, high, centre - 3 * width, centre + 3 * width))


def root(rng):
    """A reaction of fractional order, whose reactant runs out at one end."""
    line, low, high = any_interval(rng)
    end, inward = pick(rng, [(low, 1), (high, -1)])
    u, exact = Field(line), (inward * (X - end)) ** int(rng.integers(2, 5)) * any_positive(rng, X)
    rate, power = log_uniform(rng, 1, 1e4), rng.uniform(1.1, 2.9)
    equation = (u - exact).diff(X, X) - rate * (u**power - abs(exact) ** power)
    return Case(Problem(Residual(equation, line), Residual(u - exact, line.boundary)), {u: exact})


def chain(rng):
    """A chain of given length, between two points at any height."""
    line, low, high = any_interval(rng)
    radius, lowest = (high - low) * log_uniform(rng, 0.25, 2), low + (high - low) * rng.uniform(0.2, 0.8)
    u, exact = Field(line), rng.uniform(-2, 2) + radius * np.cosh((X - lowest) / radius)
    length = radius * (np.sinh((high - lowest) / radius) - np.sinh((low - lowest) / radius))
    arc = np.sqrt(1 + u.diff(X) ** 2)
    problem = Problem(Energy(u * arc, line), Residual(u - exact, line.boundary), Residual(integral(arc, line) - length))
    return Case(problem, {u: exact})


def bending(rng):
    """An equation of fourth order, with clamped, hinged or free ends."""
    line, low, high = any_interval(rng)
    u, exact, stiffness, bed = Field(line), any_smooth(rng, X), any_positive(rng, X), any_reaction(rng)

    def operator(w):
        return (stiffness * w.diff(X, X)).diff(X, X) + bed(w)

    miss = u - exact
    moment = stiffness * miss.diff(X, X)
    clamped, hinged, free = (miss, miss.diff(X)), (miss, moment), (moment, moment.diff(X))
    supports = {low: pick(rng, [clamped, hinged]), high: pick(rng, [clamped, hinged, free])}
    conditions = [Residual(own.at(x=end)) for end, support in supports.items() for own in support]
    return Case(Problem(Residual(operator(u) - operator(exact), line), *conditions), {u: exact})


def system(rng):
    """Two or three species that turn into each other, on an interval."""
    line, low, high = any_interval(rng)
    count, exchange = rng.integers(2, 4), log_uniform(rng, 0.3, 100)
    fields, exact = [Field(line) for _ in range(count)], [any_smooth(rng, X) for _ in range(count)]
    terms = []
    for index, (u, own) in enumerate(zip(fields, exact, strict=True)):
        operator, neighbours_miss = _elliptic(rng, X), fields[index - 1] - exact[index - 1]
        terms.append(Residual(operator(u) - operator(own) + exchange * (u - own - neighbours_miss), line))
        terms += [_at_end(rng, u, own, low, -1), _at_end(rng, u, own, high, 1)]
    return Case(Problem(*terms), dict(zip(fields, exact, strict=True)))


def interface(rng):
    """Two materials in a row, with a field for each."""
    _, low, high = any_interval(rng)
    middle, contrast = round(low + (high - low) * rng.uniform(0.2, 0.8), 2), log_uniform(rng, 1e-3, 1e3)
    parts = Box(x=(low, middle)), Box(x=(middle, high))
    fields, exact = [Field(part) for part in parts], [any_smooth(rng, X) for _ in parts]
    operators = [_elliptic(rng, X) for _ in parts]
    left, right = (u - own for u, own in zip(fields, exact, strict=True))
    problem = Problem(
        *(Residual(op(u) - op(own), part) for op, u, own, part in zip(operators, fields, exact, parts, strict=True)),
        Residual((left - right).at(x=middle)),
        Residual((left.diff(X) - contrast * right.diff(X)).at(x=middle)),
        _at_end(rng, fields[0], exact[0], low, -1),
        _at_end(rng, fields[1], exact[1], high, 1),
    )
    return Case(problem, dict(zip(fields, exact, strict=True)))


def any_rectangle(rng):
    width, height = np.round(rng.uniform(0.7, 1.5, 2), 2).tolist()
    box = Box(x=(0, width), y=(0, height))
    return box, [box.face(x=0), box.face(x=width), box.face(y=0), box.face(y=height)]


def _polygon(rng):
    corners = int(rng.integers(3, 6))
    angles = 2 * pi * (np.arange(corners) + rng.uniform(-0.2, 0.2, corners)) / corners
    polygon = engd.Polygon(x=0.4 + 0.7 * np.cos(angles), y=0.4 + 0.7 * np.sin(angles))
    return polygon, [polygon.edge(index) for index in range(corners)]


def _ellipse(rng):
    ellipse = engd.Ellipsoid(rng.uniform(0.5, 0.9, 2), x=0.4, y=0.4)
    return ellipse, [ellipse.boundary]


def _plate_with_a_hole(rng):
    box, _ = any_rectangle(rng)
    hole = Ball(rng.uniform(0.05, 0.2), x=rng.uniform(0.3, 0.4), y=rng.uniform(0.3, 0.4))
    return box - hole, [box.boundary, hole.boundary]


def shape(rng):
    """An equation of second order in the plane, with a condition of its own on each part of the boundary."""
    solid, parts = pick(rng, [any_rectangle, _polygon, _ellipse, _plate_with_a_hole])(rng)
    u, exact, operator = Field(solid), any_smooth(rng, X, Y), _elliptic(rng, X, Y)
    if rng.random() < 0.25:
        exact = exact + exp(-((X - 0.6) ** 2 + (Y - 0.55) ** 2) / log_uniform(rng, 0.03, 0.2) ** 2)
    conditions = [_on_boundary(rng, u, exact, part, solid) for part in parts]
    return Case(Problem(Residual(operator(u) - operator(exact), solid), *conditions), {u: exact})


def wedge(rng):
    """A harmonic function that is singular at a re-entrant corner of any angle, and zero along its two sides."""
    opening = rng.uniform(1.1, 1.9) * pi
    angles = np.linspace(-opening / 2, opening / 2, 4)
    polygon = engd.Polygon(x=[0, *np.cos(angles)], y=[0, *np.sin(angles)])
    u, power = Field(polygon), pi / opening
    exact = (X**2 + Y**2) ** (power / 2) * np.cos(power * np.arctan2(Y, X))
    sides = polygon.edge(0) | polygon.edge(4)
    problem = Problem(
        Residual(engd.laplacian(u, X, Y), polygon), Residual(u, sides), Residual(u - exact, polygon.boundary - sides)
    )
    return Case(problem, {u: exact})


def energy(rng):
    """A convex energy on an interval or a rectangle. One part of the boundary is held, and the rest is loaded."""
    if rng.random() < 0.5:
        solid, low, high = any_interval(rng)
        held, *loaded = solid.face(x=low), solid.face(x=high)
    else:
        solid, (held, *loaded) = any_rectangle(rng)
    coordinates = solid.coordinates
    u, exact, conductivity = Field(solid), any_smooth(rng, *coordinates), any_positive(rng, *coordinates)
    hardening = pick(rng, [0, rng.uniform(0.2, 2)])
    load = exact + hardening * exact**3 - div(conductivity * grad(exact, *coordinates), *coordinates)
    slope = grad(u, *coordinates)
    density = conductivity * (slope @ slope) / 2 + u**2 / 2 + hardening * u**4 / 4 - load * u
    works = [Energy(-conductivity * normal_derivative(exact, part) * u, part) for part in loaded]
    return Case(Problem(Energy(density, solid), *works, Residual(u - exact, held)), {u: exact})


def elastic(rng):
    """A vector in the plane: one side of a rectangle is held, and each other one is held or pulled."""
    box, (held, *others) = any_rectangle(rng)
    u, exact = Field(box, shape=(2,)), engd.tensor([any_smooth(rng, X, Y), any_smooth(rng, X, Y)])
    strain = (grad(u - exact, X, Y) + grad(u - exact, X, Y).T) / 2
    stress = 2 * strain + log_uniform(rng, 0.5, 20) * strain.trace() * engd.tensor(np.eye(2))
    conditions = [Residual(pick(rng, [u - exact, stress @ engd.normal(side)]), side) for side in others]
    return Case(Problem(Residual(div(stress, X, Y), box), Residual(u - exact, held), *conditions), {u: exact})


def radiating(rng):
    """A complex wave in an absorbing medium, which comes in at one end and leaves at the other."""
    line, low, high = any_interval(rng)
    u, wavenumber = Field(line, dtype=complex), log_uniform(rng, 3, 100) + 1j * rng.uniform(0, 1)
    problem = Problem(
        Residual(u.diff(X, X) + wavenumber**2 * u, line),
        Residual(u.at(x=low) - 1),
        Residual((u.diff(X) - 1j * wavenumber * u).at(x=high)),
    )
    return Case(problem, {u: exp(1j * wavenumber * (X - low))})


def ordinary(rng):
    """An initial-value problem without space: stiff, oscillating, or with an algebraic equation."""
    end = round(log_uniform(rng, 1, 30), 1)
    span, kind = Box(t=(0, end)), pick(rng, ["stiff", "oscillating", "algebraic"])
    u, v, reaction = Field(span), Field(span), any_reaction(rng)
    exact_u, exact_v = any_smooth(rng, T), any_smooth(rng, T)
    if rng.random() < 0.3:
        exact_u = exact_u + exp(-(((T - end * rng.uniform(0.3, 0.7)) / log_uniform(rng, 1e-2, 0.3)) ** 2))
    miss, other_miss, restoring = u - exact_u, v - exact_v, reaction(u) - reaction(exact_u)
    if kind == "oscillating":
        equations = [miss.diff(T, T) + 4 * miss.diff(T) + rng.uniform(10, 400) * miss + restoring]
        starts, truth = [miss, miss.diff(T)], {u: exact_u}
    elif kind == "stiff":
        stiffness = log_uniform(rng, 1, 1e7)
        equations = [miss.diff(T) + stiffness * (restoring - other_miss), other_miss.diff(T) + other_miss + miss]
        starts, truth = [miss, other_miss], {u: exact_u, v: exact_v}
    else:
        equations = [miss.diff(T) + restoring + other_miss, other_miss + v**3 - exact_v**3 - miss]
        starts, truth = [miss], {u: exact_u, v: exact_v}
    return Case(Problem(*(Residual(e, span) for e in equations), *(Residual(e.at(t=0)) for e in starts)), truth)


def kinetics(rng):
    """An initial-value problem whose own law makes its feature: growth from a seed, a latent heat, or a short dose."""
    end, kind = round(log_uniform(rng, 1, 1000), 1), pick(rng, ["logistic", "latent", "dose"])
    span = Box(t=(0, end))
    u = Field(span)
    if kind == "logistic":
        start = log_uniform(rng, 1e-7, 1e-1)
        rate = -np.log(start) / (end * rng.uniform(0.2, 0.8))
        equation, exact = u.diff(T) - rate * u * (1 - u), 1 / (1 + (1 / start - 1) * exp(-rate * T))
    elif kind == "latent":
        start, (enthalpy, capacity) = 1, _with_a_step(rng, 1, 2)
        power = (enthalpy(2) - enthalpy(1)) / end
        equation, exact = (
            capacity(u) * u.diff(T) - power,
            engd.known(inverse_of(enthalpy, 1, 2), enthalpy(1) + power * T),
        )
    else:
        start, moment, half = 1, end * rng.uniform(0.2, 0.8), end * log_uniform(rng, 1e-6, 1e-2)
        is_on = pick(rng, [abs(T - moment) < half, (T - moment) ** 2 < half**2])
        equation = u.diff(T) - 1 / end - np.where(is_on, 1 / half, 0)
        exact = start + T / end + np.minimum(np.maximum((T - moment) / half + 1, 0), 2)
    return Case(Problem(Residual(equation, span), Residual(u.at(t=0) - start)), {u: exact})


def circuit(rng):
    """A capacitor between two nodes that leak through diodes. Only its own voltage is given at the start."""
    span = Box(t=(0, round(log_uniform(rng, 10, 300), 1)))
    fields, exact = [Field(span), Field(span)], [any_smooth(rng, T), any_smooth(rng, T)]
    voltage = (fields[0] - exact[0]) - (fields[1] - exact[1])
    current, terms = log_uniform(rng, 1e-3, 1) * voltage.diff(T), [Residual(voltage.at(t=0))]
    for sign, u, own in zip((1, -1), fields, exact, strict=True):
        slope = rng.uniform(1, 4)
        terms.append(Residual(sign * current + (u - own) + 0.01 * (exp(slope * u) - exp(slope * own)), span))
    return Case(Problem(*terms), dict(zip(fields, exact, strict=True)))


def calibration(rng):
    """An initial-value problem with an unknown rate, which a value at a later time fixes."""
    end = round(log_uniform(rng, 1, 100), 1)
    span, true_rate = Box(t=(0, end)), rng.uniform(5, 40) / end
    u, rate, moment = Field(span), Parameter(true_rate * rng.uniform(0.8, 1.25)), end * pick(rng, [0.5, 1])
    if rng.random() < 0.5:
        equation, exact = u.diff(T) - rate * u, exp(true_rate * T)
    else:
        equation, exact = u.diff(T) - rate * u * (1 - u), 1 / (1 + exp(true_rate * (0.6 * moment - T)))
    conditions = [Residual((u - exact).at(t=at)) for at in (0, moment)]
    return Case(Problem(Residual(equation, span), *conditions), {u: exact, rate: true_rate})


def evolution(rng):
    """Heat or a wave on an interval, now and then with a front that travels."""
    line, low, high = any_interval(rng)
    span = Box(t=(0, round(rng.uniform(0.5, 2), 1)))
    u, exact, operator = Field(line * span), any_smooth(rng, X, T), _elliptic(rng, X)
    if rng.random() < 0.25:
        exact = exact + tanh((X - (low + high) / 2 - 0.1 * T) / log_uniform(rng, 0.02, 0.2))
    miss, diffusivity = u - exact, log_uniform(rng, 0.01, 1)
    is_wave = rng.random() < 0.4
    rate, starts = (miss.diff(T, T), [miss, miss.diff(T)]) if is_wave else (miss.diff(T), [miss])
    problem = Problem(
        Residual(rate + diffusivity * (operator(u) - operator(exact)), line * span),
        *(Residual(own, line * span.face(t=0)) for own in starts),
        *_two_conditions(rng, u, exact, line, low, high, span),
    )
    return Case(problem, {u: exact})


_ON_INTERVALS = smooth, layer, peak, steep, material, kink, root, chain, bending, system, interface, radiating
_ON_SHAPES = energy, shape, wedge, elastic
_IN_TIME = ordinary, kinetics, circuit, calibration, evolution
SOLVABLE = {family.__name__: family for family in (*_ON_INTERVALS, *_ON_SHAPES, *_IN_TIME)}
