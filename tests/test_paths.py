"""The error estimate by paths, which serves where cells can't."""

import pickle

import autograd.numpy as anp
import numpy as np
import pytest
from numpy import cos, exp, pi, sin

import engd_np as engd
from benchmarks.families.stopping import stopped
from engd_np import Ball, Box, Energy, Field, Parameter, Points, Problem, Residual, grad, laplacian, normal_derivative

NAMES = "abcd"
CUBE, BALL, SPAN = Box(**dict.fromkeys(NAMES, (0, 1))), Ball(1, **dict.fromkeys(NAMES, 0)), Box(t=(0, 1))
A, B, C, D = XS = CUBE.coordinates
(T,) = SPAN.coordinates
SMOOTH = sin(A + B / 2 - C + D / 3 + 0.3) + A * B / 3


def network(domain):
    return Field(domain, hidden=(6,), name="u")


def dirichlet():
    miss = (u := network(CUBE)) - SMOOTH
    return u, SMOOTH, [Residual(laplacian(miss, *XS), CUBE), Residual(miss, CUBE.boundary)]


def robin_on_a_ball():
    miss = (u := network(BALL)) - SMOOTH
    wall = normal_derivative(miss, BALL.boundary) + 2 * miss
    return u, SMOOTH, [Residual(-1e4 * laplacian(miss, *XS), BALL), Residual(wall, BALL.boundary)]


def neumann_with_drift():
    miss = (u := network(CUBE)) - SMOOTH
    inside = laplacian(miss, *XS) + 3 * B * miss.diff(A) - 4 * miss
    return u, SMOOTH, [Residual(inside, CUBE), Residual(normal_derivative(miss, CUBE.boundary), CUBE.boundary)]


def with_a_hole():
    solid = CUBE - Ball(0.3, **dict.fromkeys(NAMES, 0.5))
    miss = (u := network(solid)) - SMOOTH
    return u, SMOOTH, [Residual(laplacian(miss, *XS), solid), Residual(miss, solid.boundary)]


def nonlinear_and_mixed():
    def operator(w):
        return (1 + w**2) * (laplacian(w, *XS) + w.diff(A, B)) - w.diff(C) ** 2

    u = network(CUBE)
    return u, SMOOTH, [Residual(operator(u) - operator(SMOOTH), CUBE), Residual(u - SMOOTH, CUBE.boundary)]


def backwards_in_time():
    u, truth = network(CUBE * SPAN), SMOOTH * exp(T)
    miss = u - truth
    inside = Residual(miss.diff(T) + laplacian(miss, *XS) / 10, CUBE * SPAN)
    return u, truth, [inside, Residual(miss.at(t=1), CUBE), Residual(miss, CUBE.boundary * SPAN)]


def transport():
    miss = (u := network(CUBE * SPAN)) - SMOOTH * exp(T)
    inside = Residual(-miss.diff(T) - miss.diff(A), CUBE * SPAN)
    return u, SMOOTH * exp(T), [inside, Residual(miss.at(t=0), CUBE), Residual(miss, CUBE.face(a=0) * SPAN)]


def degenerate_at_a_wall():
    """As in Black and Scholes's equation, one wall needs no condition."""
    miss = (u := network(CUBE)) - SMOOTH
    inside = A**2 * miss.diff(A, A) + A * miss.diff(A) + laplacian(miss, B, C, D)
    return u, SMOOTH, [Residual(inside, CUBE), Residual(miss, CUBE.boundary - CUBE.face(a=0))]


def periodic():
    miss, others = (u := network(CUBE)) - SMOOTH, Box(**dict.fromkeys("bcd", (0, 1)))
    seams = [Residual(one.at(a=0) - one.at(a=1), others) for one in (miss, miss.diff(A))]
    walls = Residual(miss, CUBE.face(b=0) | CUBE.face(b=1) | CUBE.face(c=0) | CUBE.face(d=0))
    insulated = [Residual(miss.diff(x), CUBE.face(**{x.name: 1})) for x in (C, D)]
    return u, SMOOTH, [Residual(laplacian(miss, *XS), CUBE), walls, *insulated, *seams]


def energy():
    u, loaded = network(CUBE), CUBE.face(a=1)
    truth = sin(A) + cos(pi * B) * A / 4
    density = grad(u, *XS) @ grad(u, *XS) / 2 + laplacian(truth, *XS) * u
    return u, truth, [Energy(density, CUBE), Energy(-truth.diff(A) * u, loaded), Residual(u, CUBE.face(a=0))]


def conditions_built_in():
    def bubble(theta, a, b, c, d):
        return a * (1 - a) * b * (1 - b) * c * (1 - c) * d * (1 - d) * (theta[0] + theta[1] * anp.sin(pi * a))

    u, truth = Field.from_function(CUBE, bubble, [1.0, 0.0]), sin(pi * A) * sin(pi * B) * sin(pi * C) * sin(pi * D)
    return u, truth, [Residual(laplacian(u - truth, *XS), CUBE)]


def fresh(domain, count=4000):
    return Points(**domain._rule(count, np.random.default_rng(5), "random").points)


KINDS = [dirichlet, robin_on_a_ball, neumann_with_drift, with_a_hole, nonlinear_and_mixed, backwards_in_time]
KINDS += [transport, degenerate_at_a_wall, periodic, energy, conditions_built_in]


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimate_is_near_the_true_error(kind):
    u, truth, terms = kind()
    solution, points = engd.solve(Problem(*terms), max_iterations=25), fresh(u.domain)
    true = np.linalg.norm(solution(u - truth, points)) / np.linalg.norm(solution(truth, points))
    assert 1 / 1.6 < solution.error() / true < 1.6, solution.message


@pytest.fixture(scope="module")
def rough():
    u, truth, terms = dirichlet()
    return u, truth, Problem(*terms), engd.solve(Problem(*terms), max_iterations=10)


def test_any_expression_has_its_error_at_any_point(rough):
    u, truth, _, solution = rough
    points = fresh(Box(**dict.fromkeys(NAMES, (0.1, 0.9))), 12)
    for of, share in ((lambda w: w, 0.25), (exp, 0.25), (lambda w: w.diff(A), 0.5)):
        true = abs(solution(of(u) - of(truth), points))
        assert np.linalg.norm(solution.error(of(u), points) - true) < share * np.linalg.norm(true)


def test_a_file_keeps_the_norm_and_needs_the_problem_for_a_point(rough, tmp_path):
    u, _, problem, solution = rough
    middle = dict.fromkeys(NAMES, 0.5)
    solution.save(tmp_path / "run.npz")
    alone, whole = engd.load(tmp_path / "run.npz"), engd.load(tmp_path / "run.npz", problem)
    assert alone.error() == whole.error() == pickle.loads(pickle.dumps(solution)).error() == solution.error()
    assert np.isnan(alone.error("u", **middle))
    assert whole.error(u, **middle) == solution.error(u, **middle) > 0


def test_a_bump_that_no_point_meets_shows_in_the_error_there():
    cube = Box(**{f"x{axis}": (-1, 1) for axis in range(10)})
    xs, u, centre = cube.coordinates, network(cube), dict.fromkeys(cube._names, 0)
    miss = u - sum(xs) / 10 - exp(-10 * sum(x * x for x in xs))
    solution = engd.solve(
        Problem(Residual(laplacian(miss, *xs), cube), Residual(miss, cube.boundary)), max_iterations=9
    )
    assert solution.error(u, **centre) == pytest.approx(abs(solution(miss, **centre)), rel=0.3)


def test_a_wall_without_a_condition_is_named():
    _, _, (inside, wall) = dirichlet()
    solution = engd.solve(Problem(inside, Residual(wall.expression, CUBE.boundary - CUBE.face(c=1))), max_iterations=40)
    assert not solution.success
    assert all(words in solution.message for words in ("not unique", "no condition holds", "c = 1,"))


def trapped():
    """Paths stay in the middle well for e²⁰ times as long as they take to cross it."""
    miss = network(CUBE) - SMOOTH
    inside = laplacian(miss, *XS) - 20 * pi * sin(4 * pi * (A - 0.5)) * 4 * miss.diff(A)
    ends, sides = CUBE.face(a=0) | CUBE.face(a=1), CUBE.boundary - CUBE.face(a=0) - CUBE.face(a=1)
    return [Residual(inside, CUBE), Residual(miss, ends), Residual(normal_derivative(miss, sides), sides)]


def beyond_resonance():
    miss = network(CUBE) - SMOOTH
    return [Residual(laplacian(miss, *XS) + 60 * miss, CUBE), Residual(miss, CUBE.boundary)]


def wave():
    miss = network(CUBE * SPAN) - SMOOTH
    starts = [Residual(one.at(t=0), CUBE) for one in (miss, miss.diff(T))]
    return [
        Residual(miss.diff(T, T) - laplacian(miss, *XS), CUBE * SPAN),
        Residual(miss, CUBE.boundary * SPAN),
        *starts,
    ]


def system():
    miss = Field(CUBE, hidden=(6,), shape=2) - engd.tensor([SMOOTH, A])
    return [Residual(laplacian(miss, *XS) - miss[0], CUBE), Residual(miss, CUBE.boundary)]


@pytest.mark.parametrize(
    ("dimension", "share"),
    [
        *((dimension, share) for dimension in (5, 8, 30) for share in (0.4, 1.0)),
        pytest.param(160, 1.0, marks=pytest.mark.slow),
    ],
)
def test_an_exact_solution_is_no_success_at_a_resonance(dimension, share):
    """There any multiple of Π sin(πx) may be added to it."""
    cube = engd.Box(**{f"x{axis}": (0, 1) for axis in range(dimension)})
    miss = Field(cube) - cube.coordinates[0] ** 2
    equation = laplacian(miss, *cube.coordinates) + share * dimension * np.pi**2 * miss
    solution = engd.solve(Problem(Residual(equation, cube), Residual(miss, cube.boundary)))
    assert solution.success == (share < 1)
    assert ("resonance" in solution.message) == (share == 1)


def test_an_evolution_has_no_resonance():
    """Its rate is four fifths of the least eigenvalue, which is too near for a steady problem."""
    cube, span = engd.Box(**{f"x{axis}": (0, 1) for axis in range(4)}), engd.Box(t=(0, 1))
    xs, (t,) = cube.coordinates, span.coordinates
    miss = Field(cube * span) - xs[0] ** 2 * t - xs[1]
    equation = Residual(miss.diff(t) - laplacian(miss, *xs) - 32 * miss, cube * span)
    conditions = Residual(miss, cube.boundary * span), Residual(miss, cube * span.face(t=0))
    assert engd.solve(Problem(equation, *conditions)).success


UNVERIFIED = {trapped: "don't end", beyond_resonance: "resonance", wave: "elliptic or parabolic", system: "scalar"}


@pytest.mark.parametrize("terms", [pytest.param(trapped, marks=pytest.mark.slow), beyond_resonance, wave, system])
def test_what_paths_cannot_check_is_no_success(terms):
    solution = engd.solve(Problem(*terms()), max_iterations=60)
    assert not solution.success
    assert "There is no error estimate" in solution.message
    assert UNVERIFIED[terms] in solution.message
    assert np.isnan(solution.error())


def test_a_fitted_parameter_counts_as_given():
    u, rate, sensors = network(CUBE), Parameter(1.0), fresh(CUBE, 50)
    truth = exp(A + B)
    readings = np.exp(sensors._locations["a"] + sensors._locations["b"])
    problem = Problem(Residual(laplacian(u, *XS) - rate * u, CUBE), Residual(u - readings, sensors))
    solution = engd.solve(problem, max_iterations=300)
    assert solution.success
    assert "given what was fitted" in solution.message
    assert solution.error() < 1e-4
    assert solution(rate) == pytest.approx(2, rel=1e-3)
    assert np.isnan(solution.error(rate))
    assert abs(solution(u - truth, fresh(CUBE))).max() < 1e-2


@pytest.mark.parametrize("seed", [3, 7, 14])
def test_members_of_the_family_in_many_dimensions(seed):
    run = stopped("dimensions", seed, {"max_iterations": 40})
    assert run.success
    assert 1 / 3 < run.estimate / run.error < 3
