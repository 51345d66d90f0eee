"""Narrow features of any width, in coordinates and in unknowns: they are solved for, or else the run is no success."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import exp, pi, sin, sqrt, tanh
from scipy import special
from scipy.interpolate import CubicSpline, PchipInterpolator

import engd_np as engd
from engd_np import Box, Energy, Field, Parameter, Points, Problem, Residual, div, grad, integral, known, laplacian
from engd_np._features.enclosures import Enclosure, enclose
from engd_np._language import walk

LINE, SQUARE, SPAN = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1)), Box(t=(0, 1))
X, Y, T = (SQUARE * SPAN).coordinates
SPIKE = PchipInterpolator([-1e9, -1, 0, 1, 1e9], [0, 0, 1, 0, 0])

SHAPES = {
    "gauss": lambda s: exp(-(s**2)) / sqrt(pi),
    "sech": lambda s: 0.5 / np.cosh(s) ** 2,
    "logistic": lambda s: (1 / (1 + exp(s - 1)) - 1 / (1 + exp(s + 1))) / 2,
    "algebraic": lambda s: 0.5 * (1 + s * s) ** -1.5,
    "two fronts": lambda s: (tanh(s + 1) - tanh(s - 1)) / 4,
    "spline": lambda s: known(SPIKE, s),
    "squared band": lambda s: np.where(s**2 < 1, 0.5, 0),
    "two switches": lambda s: 0.5 * np.logical_and(s > -1, s < 1),
    "hat": lambda s: np.maximum(1 - abs(s), 0),
}
"""Each has an integral of 1."""
SMOOTH = ["gauss", "sech", "logistic", "spline"]
WAVY = CubicSpline(np.linspace(-4, 4, 9), [0, 2, -1, 0, 3, 0, 0, -2, 1])
FORMULAS = [
    *(shape(3 * X - Y) for shape in SHAPES.values()),
    sin(5 * X) * np.cos(3 * Y) - X * X / (2 + sin(Y)),
    (X % 0.7) + np.floor(Y) - np.minimum(X, Y) ** 3,
    np.hypot(X, Y) * special.erf(X) + np.logaddexp(X, -Y),
]


def value_of(expression, **at):
    return engd.solve(Problem(Residual(Parameter(1) - 1)))(expression, **at)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.floats(-2, 2), min_size=4, max_size=4))
def test_an_enclosure_holds_every_value(ends):
    (left, right), (bottom, top) = sorted(ends[:2]), sorted(ends[2:])
    xs, ys = np.linspace(left, right, 41)[:, None], np.linspace(bottom, top, 41)
    for formula in FORMULAS:
        found = {X: Enclosure(*np.array([[left], [right]])), Y: Enclosure(*np.array([[bottom], [top]]))}
        with np.errstate(all="ignore"):
            enclose(walk([formula]), found)
        values = value_of(formula, x=xs, y=ys)
        assert found[formula].low - 1e-12 <= values.min() <= values.max() <= found[formula].high + 1e-12


def test_a_splines_enclosure_is_its_range():
    found, node = {X: Enclosure(np.array([-3.5, 0.2]), np.array([2.5, 0.4]))}, known(WAVY, X)
    enclose(walk([node]), found)
    ranges = [WAVY(np.linspace(*ends, 10_001)) for ends in zip(*found[X], strict=True)]
    assert found[node].low == pytest.approx([values.min() for values in ranges], abs=0.05)
    assert found[node].high == pytest.approx([values.max() for values in ranges], abs=0.05)


@pytest.mark.parametrize("width", [1e-4, 1e-8])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_narrow_source_is_met_by_cells_windows_and_integrals(shape, width):
    def source(at):
        return SHAPES[shape]((at - 0.3137) / width) / width

    u, v = Field(LINE), Field(SPAN)
    steady = engd.solve(Problem(Residual(u.diff(X, X) + source(X), LINE), Residual(u, LINE.boundary)))
    march = engd.solve(Problem(Residual(v.diff(T) - 1 - source(T), SPAN), Residual(v.at(t=0))))
    assert steady.success
    assert march.success
    assert steady(u, x=0.8) == pytest.approx(0.3137 * 0.2, rel=1e-6)
    assert march(v, t=1) == pytest.approx(2, rel=1e-6)
    assert steady(integral(source(X), LINE)) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_latent_heat_is_met(shape):
    u = Field(SPAN)
    capacity = 1 + 200 * SHAPES[shape]((u - 505) / 0.01) / 0.01
    solution = engd.solve(Problem(Residual(capacity * u.diff(T) - 1000, SPAN), Residual(u.at(t=0) - 300)))
    assert solution.success
    assert solution(u, t=1) == pytest.approx(1100, rel=1e-8)


@pytest.mark.parametrize("shape", ["spline", *(pytest.param(name, marks=pytest.mark.slow) for name in SMOOTH[:3])])
def test_a_peak_in_a_conductivity_is_met(shape):
    u = Field(LINE)
    flux = (1 + 5 * SHAPES[shape]((u - 777) / 4)) * u.diff(X)
    solution = engd.solve(Problem(Residual(flux.diff(X), LINE), Residual(u - 300 - 1000 * X, LINE.boundary)))
    assert solution.success
    assert solution(flux, x=0) == pytest.approx(1020, rel=1e-9)
    assert solution.error() < 1e-10


def test_a_spike_on_a_slope_of_a_table_is_met():
    knots = np.array([0, 0.41, 0.41001, 0.41002, 1])
    table, u = PchipInterpolator(knots, 100 * knots + [0, 0, 1, 0, 0]), Field(SPAN)
    solution = engd.solve(Problem(Residual(u.diff(T) - known(table, T), SPAN), Residual(u.at(t=0))))
    assert solution(u, t=1) == pytest.approx(table.integrate(0, 1), rel=1e-12)


def test_pulses_that_a_sine_switches_are_all_met():
    u, level = Field(SPAN), 1 - 1e-8
    rate = np.where(sin(40 * pi * T) > level, 1, 0)
    solution = engd.solve(Problem(Residual(u.diff(T) - rate, SPAN), Residual(u.at(t=0))))
    assert solution(u, t=1) == pytest.approx(np.arccos(level) / pi, rel=1e-7)


def test_a_pulse_in_space_and_time_is_met():
    u, width = Field(LINE * SPAN), 2e-3
    source = exp(-((X - 0.43) ** 2 + (T - 0.57) ** 2) / width**2) / (pi * width**2)
    inside = Residual(u.diff(T) - u.diff(X, X) - source, LINE * SPAN)
    problem = Problem(inside, Residual(u.diff(X), LINE.boundary * SPAN), Residual(u.at(t=0), LINE))
    solution = engd.solve(problem, tol=1e-6)
    assert solution.success
    assert solution(integral(u, LINE), t=1) == pytest.approx(1, rel=1e-5)


@pytest.mark.slow
def test_a_small_heater_is_met():
    u, heater = Field(SQUARE), np.where((X - 0.3137) ** 2 + (Y - 0.61) ** 2 < 0.003**2, 1 / (pi * 0.003**2), 0)
    problem = Problem(Residual(laplacian(u, X, Y) + 1 + heater, SQUARE), Residual(u, SQUARE.boundary))
    assert engd.solve(problem, tol=1e-4)(u, x=0.7, y=0.3) == pytest.approx(0.09858, rel=3e-3)


def peak_in_a_plane():
    u = Field(SQUARE)
    flux = (1 + 0.3 * SHAPES["gauss"]((u - 0.4137) / 1e-6) / 1e-6) * grad(u, X, Y)
    return Residual(div(flux, X, Y), SQUARE), Residual(u - X, SQUARE.boundary)


def latent_heat_in_a_rod():
    u = Field(LINE * SPAN)
    inside = (1 + 0.3 * SHAPES["hat"]((u - 0.4137) / 1e-6) / 1e-6) * u.diff(T) - u.diff(X, X) - 1
    return Residual(inside, LINE * SPAN), Residual(u.diff(X), LINE.boundary * SPAN), Residual(u.at(t=0), LINE)


def thin_ring_in_an_energy():
    u, ring = Field(SQUARE), SHAPES["gauss"]((np.hypot(X - 0.5, Y - 0.5) - 0.3) / 1e-8)
    density = grad(u, X, Y) @ grad(u, X, Y) / 2 - (2 * pi**2 * sin(pi * X) * sin(pi * Y) + 1e8 * ring) * u
    return Energy(density, SQUARE), Residual(u, SQUARE.boundary)


def thin_insulator_in_an_energy():
    u, resistivity = Field(SQUARE), 1 + 1e7 * SHAPES["gauss"]((X - 0.4 - 0.1 * sin(3 * Y)) / 1e-7)
    ends = Residual(u, SQUARE.face(x=0)), Residual(u - 1, SQUARE.face(x=1))
    return Energy(grad(u, X, Y) @ grad(u, X, Y) / resistivity, SQUARE), *ends


def peak_inside_an_integral():
    u, level = Field(LINE), Parameter(1)
    found = integral(SHAPES["gauss"]((u - 0.4137) / 1e-7) / 1e-7, LINE)
    return Residual(u.diff(X) - 1, LINE), Residual(u.at(x=0)), Residual(level - 1 - found)


def narrow_kernel():
    u, (z,) = Field(LINE), Box(z=(0, 1)).coordinates
    blurred = integral(SHAPES["gauss"]((X - z - 0.01234) / 1e-7) / 1e-7 * u.at(x=z), Box(z=(0, 1)))
    return (Residual(u + blurred - exp(X), LINE),)


def thin(at):
    return SHAPES["gauss"](at / 1e-6) / 1e-6


def cooled(solid, flux):
    u = Field(solid)
    wall = engd.normal_derivative(u - X, solid.boundary) + u - X - flux(u)
    return Residual(laplacian(u, X, Y), solid), Residual(wall, solid.boundary)


def spot_on_a_circle():
    return cooled(engd.Ball(1, x=0, y=0), lambda u: thin(np.arctan2(Y, X) - 1))


def spot_on_a_slanted_edge():
    triangle = engd.Polygon(x=[0, 1, 0], y=[0, 0, 1])
    u, edge = Field(triangle), triangle.edge(1)
    flux = Residual(engd.normal_derivative(u - X, edge) - thin(X - Y - 0.3), edge)
    return Residual(laplacian(u, X, Y), triangle), flux, Residual(u - X, triangle.boundary - edge)


def peak_in_a_walls_law():
    return cooled(SQUARE, lambda u: thin(u - 0.3137))


def slanted_band_in_an_integral():
    return (Residual(Parameter(0) - integral(1 + thin(X + Y - 0.7), SQUARE)),)


@pytest.mark.parametrize(
    "terms",
    [
        narrow_kernel,
        peak_in_a_plane,
        latent_heat_in_a_rod,
        thin_ring_in_an_energy,
        thin_insulator_in_an_energy,
        peak_inside_an_integral,
        spot_on_a_circle,
        spot_on_a_slanted_edge,
        peak_in_a_walls_law,
        slanted_band_in_an_integral,
    ],
)
def test_a_feature_that_no_cell_follows_is_named(terms):
    solution = engd.solve(Problem(*terms()), tol=1e-6)
    assert not solution.success
    assert "narrow feature" in solution.message
    assert np.isnan(solution.error())


def test_a_feature_that_paths_step_over_is_named():
    cube = Box(**dict.fromkeys("xyabc", (0, 1)))
    miss, sheet = Field(cube, hidden=(4,)) - tanh(X), SHAPES["gauss"]((X + Y / 3 - 0.6) / 1e-8) / 1e-8
    problem = Problem(Residual(laplacian(miss, *cube.coordinates) + sheet, cube), Residual(miss, cube.boundary))
    solution = engd.solve(problem, max_iterations=60)
    assert not solution.success
    assert "narrow feature" in solution.message


@pytest.mark.parametrize("is_round", [False, True])
@pytest.mark.parametrize("is_on_wall", [False, True])
@pytest.mark.parametrize("kind", ["sheet", "spot", "core"])
def test_a_feature_in_twelve_dimensions_is_no_success(kind, is_on_wall, is_round):
    names = [f"x{axis}" for axis in range(12)]
    solid = engd.Ball(1, **dict.fromkeys(names, 0)) if is_round else Box(**dict.fromkeys(names, (-1, 1)))
    xs, centre = solid.coordinates, [sqrt(1 - 0.11 * is_round) if is_on_wall else 0.1, *[0.1] * 11]
    squared = sum((x - at) ** 2 for x, at in zip(xs, centre, strict=True))
    sources = {"sheet": thin(sum(xs) / 3 - 0.2), "spot": 1e36 * exp(-1e6 * squared), "core": 1e16 * (squared < 0.01)}
    miss, source = Field(solid, hidden=(2,)) - tanh(xs[0]), sources[kind]
    inside, wall = (0, source) if is_on_wall else (source, 0)
    problem = Problem(Residual(laplacian(miss, *xs) - inside, solid), Residual(miss - wall, solid.boundary))
    assert "narrow feature" in engd.solve(problem, tol=1e-6, max_iterations=40).message


def test_an_integral_that_misses_a_slanted_band_says_so():
    solution = engd.solve(Problem(Residual(Parameter(0) - 1)))
    with pytest.warns(UserWarning, match="is not resolved"):
        solution(integral(1 + thin(X + Y - 0.7), SQUARE))


def test_gentle_powers_of_each_other_make_a_peak():
    u, peak = Field(LINE), 1 - (X - 0.3) ** 2
    for _ in range(26):
        peak = peak * peak
    solution = engd.solve(Problem(Residual(u.diff(X) - 1 - peak * 2**13 / sqrt(pi), LINE), Residual(u.at(x=0))))
    assert solution(u, x=1) == pytest.approx(2, rel=1e-6)


def test_a_removable_singularity_is_no_feature():
    u = Field(SPAN)
    rate = (u - 0.5) / (exp(u - 0.5) - 1)
    solution = engd.solve(Problem(Residual(u.diff(T) / rate - 1, SPAN), Residual(u.at(t=0))))
    assert solution.success
    assert solution.iterations < 5


def step_response(times, delay, gain):
    return gain * np.where(times > delay, 1 - np.exp(np.minimum(delay - times, 0)), 0)


@pytest.mark.parametrize("switch", [np.greater, lambda t, at: (1 + np.sign(t - at)) / 2])
def test_a_fit_finds_a_delay_with_its_standard_error(switch):
    span, times = Box(t=(0, 10)), np.linspace(0, 10, 50)
    u, delay, gain = Field(span), Parameter(1), Parameter(1)
    data = step_response(times, 3, 2) + 0.01 * np.random.default_rng(0).normal(size=50)
    law = Residual(u.diff(T) + u - gain * switch(T, delay), span), Residual(u.at(t=0))
    solution = engd.solve(Problem(*law, Residual(u - data, Points(t=times))))
    direct = engd.least_squares(lambda theta: step_response(times, *theta) - data, [3.0, 2.0], jac="3-point")
    assert solution.success
    assert [solution(delay), solution(gain)] == pytest.approx(direct.x, rel=1e-5)
    assert [solution.std(delay), solution.std(gain)] == pytest.approx([direct.std(0), direct.std(1)], rel=1e-3)


def test_a_fit_finds_the_level_at_which_a_field_switches():
    span, times = Box(t=(0, 2)), np.linspace(0, 2, 21)
    u, level = Field(span), Parameter(0.4)
    law = Residual(u.diff(T) - np.where(u < level, 1, 3), span), Residual(u.at(t=0))
    solution = engd.solve(Problem(*law, Residual(u - np.maximum(times, 3 * times - 1.5), Points(t=times))), tol=1e-9)
    assert solution.success
    assert solution(level) == pytest.approx(0.75, rel=1e-6)


def test_a_fit_finds_when_a_rods_heating_began():
    u, onset, times = Field(LINE * SPAN), Parameter(0.2), np.linspace(0, 1, 21)
    inside = Residual(u.diff(T) - u.diff(X, X) / pi**2 - (onset < T) * sin(pi * X), LINE * SPAN)
    seen = Residual(u - step_response(times, 0.42, 1), Points(x=0.5, t=times))
    solution = engd.solve(Problem(inside, Residual(u, LINE.boundary * SPAN), Residual(u.at(t=0), LINE), seen), tol=1e-9)
    assert solution.success
    assert solution(onset) == pytest.approx(0.42, rel=1e-6)


def test_a_mode_that_misses_a_thin_ring_is_no_success():
    u, level, ring = Field(SQUARE), Parameter(0), abs(np.hypot(X - 0.5, Y - 0.5) - 0.3) < 1e-8
    problem = Problem(Residual(laplacian(u, X, Y) + (level + 1e8 * ring) * u, SQUARE), Residual(u, SQUARE.boundary))
    (mode,) = engd.eigenmodes(problem, level, 1, tol=1e-6)
    assert not mode.success
    assert "narrow feature" in mode.message
