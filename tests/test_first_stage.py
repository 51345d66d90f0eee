"""The output layer alone: Fourier features for the library's own networks, and a linear step for given ones."""

import numpy as np
import pytest
from zoo import assert_close, central_difference, line, x, y

import engd_np as engd
from engd_np import Ball, Box, Field, Parameter, Points, Problem, Residual, laplacian
from engd_np._backend import HOST
from engd_np._models import FourierFeatures, network
from engd_np._settings import Damping
from engd_np.suite import problems

XS = np.linspace(0, 1, 41)
UNIT = Box(x=(0, 1), y=(0, 1))


def on_features(solution):
    return any(isinstance(model, FourierFeatures) for model in solution._fields.models)


@pytest.mark.parametrize("orders", [(0,), (3,), (0, 0), (1, 0), (1, 1), (0, 2), (2, 1), (2, 2), (1, 2, 2)])
def test_features_and_their_tangents_are_the_complex_exponentials(orders):
    rng, dimension = np.random.default_rng(0), len(orders)
    model = fourier_features(
        network((1,), "tanh", (1.0,) * dimension, (2.0,) * dimension, offset=0.3, scale=1.7), 12, rng
    )
    points, theta, k = rng.uniform(-1, 3, (dimension, 5)), rng.normal(size=13), model.frequencies
    amplitudes = (theta[1::2] - 1j * theta[2::2]) / np.sqrt(1 + (k**2).sum(axis=1))
    expected = 1.7 * (amplitudes * np.prod((0.5j * k) ** orders, axis=1) @ np.exp(0.5j * k @ (points - 1))).real
    level = (0,) * dimension
    sampler = model.at(points, sorted({orders, level}), HOST)
    assert_close(sampler(theta).values[orders], expected + (0 if any(orders) else 0.3 + 1.7 * theta[0]), 1e-13)
    adjoints = {alpha: rng.normal(size=5) for alpha in (orders, level)}
    slopes = central_difference(lambda moved: sum(a * sampler(moved).values[key] for key, a in adjoints.items()), theta)
    assert_close(sampler(theta).tangents(adjoints).rows.T, slopes, 1e-10)


def manufactured(operator, truth, domain):
    u = Field(domain)
    return Problem(Residual(operator(u) - operator(truth), domain), Residual(u - truth, domain.boundary)), u - truth


SMOOTH = {
    "cubic": (lambda u: laplacian(u, x, y) - u**3, np.exp(x) * np.sin(6 * y), UNIT),
    "quasilinear": (lambda u: sum(((1 + u**2) * u.diff(a)).diff(a) for a in (x, y)), np.sin(6 * x) * np.cos(y), UNIT),
    "on a disk": (lambda u: laplacian(u, x, y) + np.exp(u), np.cos(3 * x + y) * y - 1, Ball(0.8, x=0.5, y=0.5)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_problems_reach_round_off_in_a_few_iterations(name):
    problem, error = manufactured(*SMOOTH[name])
    solution = engd.solve(problem, tol=0, max_iterations=30)
    assert (solution.status, solution.success) == ("converged", True)
    assert abs(solution(error, x=XS, y=XS[:, None])).max() < 1e-13


def test_three_dimensions():
    cube = Box(x=(0, 1), y=(0, 1), z=(0, 1))
    z = cube.coordinates[2]
    problem, error = manufactured(lambda u: laplacian(u, x, y, z), np.sin(x + y) * np.exp(z * x), cube)
    solution = engd.solve(problem, tol=1e-7)
    assert on_features(solution)
    assert abs(solution(error, x=XS, y=XS[:, None], z=0.3)).max() < 1e-5


def test_a_fully_nonlinear_equation_keeps_the_branch_of_its_guess():
    truth = np.exp((x**2 + y**2) / 2)
    problem, error = manufactured(lambda u: u.diff(x, x) * u.diff(y, y) - u.diff(x, y) ** 2, truth, UNIT)
    (u,) = problem._unknowns
    assert engd.solve(problem, max_iterations=0)(abs(u), x=XS, y=0.5).max() < 10  # its scale is sane
    assert abs(engd.solve(problem, start={u: 1 + x**2 + y**2})(error, x=XS, y=0.5)).max() < 1e-10


def bratu(strength, u):
    return Problem(Residual(u.diff(x, x) + strength * np.exp(u), line), Residual(u, line.boundary))


@pytest.mark.parametrize(("guess", "root"), [(0, 1.5171645990507544), (16 * x * (1 - x), 10.938702772122106)])
def test_a_guess_picks_a_branch_of_bratus_problem(guess, root):
    assert root == pytest.approx(2**0.5 * np.cosh(root / 4), rel=1e-14)
    u = Field(line)
    assert engd.solve(bratu(1, u), start={u: guess})(u, x=0.5) == pytest.approx(
        2 * np.log(np.cosh(root / 4)), rel=1e-10
    )


def layer(u, width):
    return Problem(Residual(width * u.diff(x, x) - u.diff(x), line), Residual(u - x, line.boundary))


def test_where_features_fall_short_the_run_is_that_of_the_fallback():
    own, trained = (
        engd.solve(layer(Field(line, activation=name), 2e-3), max_iterations=40).history["energy"]
        for name in (None, "tanh")
    )
    (taken_over,) = np.flatnonzero(own == trained[1])
    assert 1 < taken_over < 15
    np.testing.assert_array_equal(own[taken_over:], trained[1 : 1 - taken_over + len(own)])


def test_a_warm_start_from_features_carries_on_with_features_or_without():
    u = Field(line)
    first = engd.solve(layer(u, 0.1))
    assert on_features(first)
    for width in (0.05, 2e-3):
        solution = engd.solve(layer(u, width), start=first, seed=1)
        assert on_features(solution) == (width == 0.05)
        truth = (np.exp((XS - 1) / width) - np.exp(-1 / width)) / (1 - np.exp(-1 / width))
        assert solution(u, x=XS) == pytest.approx(truth, abs=1e-7)


def test_features_start_a_fit_and_other_methods():
    u, strength = Field(line, name="u"), Parameter(0.5)
    first = engd.solve(bratu(1, u))
    readings = Residual(u - first(u, x=XS), Points(x=XS))
    fit = engd.solve(Problem(*bratu(strength, u)._terms.values(), readings), start=first)
    assert fit(strength) == pytest.approx(1, rel=1e-8)
    for method in (engd.GD(), engd.ENGD(step=0.5), engd.ENGD.paper()):
        energies = engd.solve(bratu(2, u), method, start=first, max_iterations=8).history["energy"]
        assert energies[-1] < energies[0]
    with pytest.raises(ValueError, match="does not match"):
        engd.solve(bratu(1, Field(line, hidden=(len(first.theta) - 1,), name="u")), start=first)


def test_points_at_which_a_term_is_undefined_end_the_first_stage_without_an_error():
    u, points = Field(line), []

    def wave(xs):
        points.append(len(xs))
        return np.cos(200 * xs) * (np.nan if 240 < len(xs) < 280 else 1)  # the points of 128 features

    problem = Problem(Residual(u.diff(x) - engd.known(wave, x), line), Residual(u.at(x=0)))
    assert np.isfinite(engd.solve(problem, max_iterations=12).energy)
    assert any(240 < count < 280 for count in points)


def test_features_that_would_not_fit_end_the_first_stage_without_an_error(monkeypatch):
    problem, _ = manufactured(lambda u: laplacian(u, x, y), np.sin(40 * x * y), UNIT)
    sizes = []
    monkeypatch.setattr(HOST, "free_memory", lambda: 2**26)
    engd.solve(problem, max_iterations=8, callback=lambda state: sizes.append(len(state.theta)))
    assert (max(sizes), sizes[-1]) == (513, 193)


def test_the_linear_step_saves_iterations(monkeypatch):
    case = problems["heat-1d"]

    def iterations():
        return engd.solve(case.problem, callback=lambda state: case.error(state) < 1e-5).iterations

    with_it = iterations()
    monkeypatch.setattr(Damping, "most_amplitude", 0)
    assert with_it < 0.7 * iterations()


def test_a_run_to_round_off_does_without_the_linear_step(monkeypatch):
    def first_step(**options):
        return engd.solve(problems["poisson-2d"].problem, max_iterations=1, **options).theta

    linear_step, to_round_off = first_step(), first_step(tol=0)
    monkeypatch.setattr(Damping, "most_amplitude", 0)
    assert np.array_equal(to_round_off, first_step())
    assert not np.array_equal(to_round_off, linear_step)
