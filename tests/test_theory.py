"""ENGD is Newton's method in the tangent space."""

import autograd.numpy as anp
import numpy as np
import pytest
import zoo
from autograd import grad, hessian, jacobian
from hypothesis import given
from hypothesis import strategies as st
from zoo import assert_close, central_difference, line, x

import engd_np as engd
from engd_np._backend import ROOT_ROUNDING
from engd_np.suite import convergence_order, problems

BARE = engd.ENGD(damping=0, step=1)
T = np.linspace(0, 2, 12)
BASIS = np.vander(T, 4)
COUPLING = np.eye(12) + 0.3 * np.eye(12, k=1) + 0.3 * np.eye(12, k=-1)
TARGET = np.sin(3 * T)
seeds = st.integers(0, 10**6)


def quadratic(rho):
    return (rho - TARGET) @ COUPLING @ (rho - TARGET) / 2


def convex(rho):
    return quadratic(rho) + anp.sum(anp.cosh(rho))


def half_mean_square(rho):
    return anp.mean((rho - TARGET) ** 2) / 2


def linear(theta):
    return BASIS @ theta


def curved(theta):
    return theta[0] * anp.exp(-theta[1] * T) + anp.sin(theta[2] * T)


def start(seed):
    return np.array([1.0, 0.8, 1.2]) + np.random.default_rng(seed).uniform(-0.2, 0.2, 3)


def first_step(solver, *args):
    iterates = []
    solver(*args, max_iterations=1, callback=lambda state: iterates.append(state.theta))
    return iterates[0]


BEST = np.linalg.solve(BASIS.T @ COUPLING @ BASIS, BASIS.T @ COUPLING @ TARGET)


@given(seeds)
def test_one_bare_step_solves_a_quadratic_functional_of_a_linear_model(seed):
    theta0 = np.random.default_rng(seed).normal(size=4)
    assert_close(engd.minimize(quadratic, linear, theta0, BARE, max_iterations=1).x, BEST, 1e-11)


def test_one_bare_step_solves_a_ritz_problem():
    u = engd.Field.from_function(line, lambda theta, at: at * (theta[0] + theta[1] * at), [3, -2])
    solution = engd.solve(engd.Problem(engd.Energy(u.diff(x) ** 2 / 2 - u, line)), BARE, max_iterations=1)
    assert_close(solution.theta, [1, -0.5], 1e-13)


def test_the_bare_step_is_the_pseudoinverse_even_if_singular_or_indefinite():
    for functional, model, theta0 in (
        (convex, lambda theta: linear(theta[:4] + theta[4]), np.full(5, 0.1)),
        (lambda rho: anp.sum(anp.cos(rho)), linear, np.array([0.1, 0.2, 0.9, 0.1])),
    ):
        view = engd.objective(functional, model, theta0)
        expected = theta0 - np.linalg.pinv(view.gram(theta0), 1e-12) @ view.gradient(theta0)
        assert_close(first_step(engd.minimize, functional, model, theta0, BARE), expected, 1e-10)


@given(seeds, st.sampled_from([convex, lambda rho: anp.sum(anp.cos(3 * rho)) + anp.sum(rho) ** 2]))
def test_the_gram_matrix_is_the_second_derivative_along_the_tangents(seed, functional):
    theta = start(seed)
    view, tangents = engd.objective(functional, curved, theta), central_difference(curved, theta)
    along = central_difference(
        lambda a: central_difference(lambda b: functional(curved(theta) + tangents @ b), a, 1e-3), np.zeros(3), 1e-3
    )
    assert_close(view.tangents(theta), tangents, 1e-10)
    assert_close(view.gram(theta), along, 1e-7)


@pytest.mark.parametrize("build", zoo.PROBLEMS)
def test_gradients_and_tangents_of_problems(build):
    view = engd.objective(build())
    theta = view.theta0 + 0.1 * np.random.default_rng(0).normal(size=len(view.theta0))
    here, tangents = view._point(theta), view.tangents(theta)
    assert_close(view.gradient(theta), central_difference(view.energy, theta, 1e-5), 1e-7)
    assert_close(tangents, central_difference(lambda moved: here.change(view._point(moved)), theta, 1e-5), 1e-7)
    assert_close(view.gram(theta), tangents.T @ tangents, 1e-13)


def test_the_metric_of_an_energy_is_its_hessian_without_negative_curvature():
    u = engd.Field.from_function(line, lambda theta, at: theta[0] + theta[1] * at + theta[2] * at**2, [0.3, 0.5, -0.2])
    kept = np.sqrt(1 + u.diff(x) ** 2) + np.exp(u + u.diff(x))
    view = engd.objective(engd.Problem(engd.Energy(kept, line)))
    assert_close(view.gram(view.theta0), central_difference(view.gradient, view.theta0), 1e-10)
    view = engd.objective(engd.Problem(engd.Energy(u.diff(x) ** 2 / 2 - u**2, line)))
    assert_close(view.gram(view.theta0), [[0, 0, 0], [0, 1, 1], [0, 1, 4 / 3]], 1e-13)


def test_an_explicit_weight_is_literal():
    level = engd.Parameter(0.0)
    view = engd.objective(engd.Problem(engd.Residual(level - x, engd.Box(x=(0, 3)), weight=10)))
    assert view.energy(view.theta0) == pytest.approx(10 * 3 / 2)


@given(seeds)
def test_engd_is_ngd_for_the_l2_distance_and_gauss_newton_for_a_residual(seed):
    theta = start(seed)
    natural = first_step(engd.minimize, half_mean_square, curved, theta, engd.NGD(damping=0, step=1))
    assert_close(first_step(engd.minimize, half_mean_square, curved, theta, BARE), natural, 1e-13)

    def residual(theta):
        return COUPLING @ curved(theta) - TARGET

    gauss_newton = theta - np.linalg.lstsq(jacobian(residual)(theta), residual(theta))[0]
    step = first_step(engd.minimize, lambda rho: anp.sum((COUPLING @ rho - TARGET) ** 2) / 2, curved, theta, BARE)
    assert_close(step, gauss_newton, 1e-13)
    assert_close(first_step(engd.least_squares, residual, theta, BARE), gauss_newton, 1e-13)


def test_engd_is_ngd_for_a_regression_problem():
    u = engd.Field.from_function(line, lambda theta, at: theta[0] * anp.exp(theta[1] * at), [1, 1])
    problem = engd.Problem(engd.Residual(u - TARGET, engd.Points(x=T / 2), weight=1))
    assert_close(
        first_step(engd.solve, problem, engd.NGD(damping=0, step=1)), first_step(engd.solve, problem, BARE), 1e-13
    )


@given(seeds)
def test_the_tangent_step_projects_newtons_and_ignores_the_parametrisation(seed):
    theta = start(seed)
    tangents, curvature = jacobian(curved)(theta), hessian(convex)(curved(theta))
    step = tangents @ (first_step(engd.minimize, convex, curved, theta, BARE) - theta)
    newton, root = -np.linalg.solve(curvature, grad(convex)(curved(theta))), np.linalg.cholesky(curvature).T
    assert_close(step, tangents @ np.linalg.lstsq(root @ tangents, root @ newton)[0], 1e-12)

    mixing = np.eye(3) + np.random.default_rng(seed).uniform(-0.3, 0.3, (3, 3))

    def other(phi):
        return curved(anp.sinh(mixing @ phi))

    phi = np.linalg.solve(mixing, np.arcsinh(theta))
    assert_close(jacobian(other)(phi) @ (first_step(engd.minimize, convex, other, phi, BARE) - phi), step, 1e-13)


def test_the_flow_closes_the_distance_as_exp_minus_t():
    times = np.array([3, 0, 0.5, 8])
    path = engd.flow(engd.objective(quadratic, linear, np.ones(4)), times)
    distances = np.linalg.norm((path - BEST) @ BASIS.T, axis=1)
    assert distances / distances[1] == pytest.approx(np.exp(-times), rel=1e-8)


@pytest.mark.parametrize("order", [1.0, 1.618, 2.0, 3.0])
def test_known_orders_are_recovered_between_start_up_and_floor(order):
    errors = [0.9, 1.1, 0.8, 0.8, 0.5]
    while errors[-1] > 1e-15:
        errors.append(0.6 * errors[-1] ** order if order < 3 else errors[-1] ** order)
    noisy = np.maximum([*errors, 0, 0, 0], 1e-15 * np.random.default_rng(0).uniform(1, 3, len(errors) + 3))
    found = convergence_order(noisy)
    assert found.order == pytest.approx(order, abs=1e-13)
    assert found.steps >= 3
    assert order > 1 or found.rate == pytest.approx(0.6)


@pytest.mark.parametrize("errors", [[], [1.0], [1, 1e-16, 1e-16], [1, 0.1], [1, 1, 1, 1], [1, 2, 4, 8]])
def test_too_few_steps_are_reported(errors):
    found = convergence_order(errors)
    assert np.isnan(found.order)
    assert "too few" in found.message


def observed(case, method, floor=None, **options):
    errors = []
    case.solve(method, tol=0, callback=lambda state: errors.append(case.error(state)), **options)
    return convergence_order(errors, floor=floor)


@pytest.mark.parametrize("name", ["rosenbrock", "decay", "poisson-likelihood", "polynomial-ritz"])
def test_default_engd_has_order_two_and_gd_order_one(name):
    """GD's search compares energies, so rounding picks its steps once the error is near the root of round-off."""
    assert 1.8 < observed(problems[name], engd.ENGD()).order < 2.6
    descent = observed(problems[name], engd.GD(), floor=ROOT_ROUNDING, max_iterations=150)
    assert descent.order == pytest.approx(1, abs=0.05)


def test_the_rate_of_gd_follows_the_condition_number():
    basis, truth = np.vander(T, 2), np.array([0.4, -0.3])

    def functional(rho):
        return anp.sum(anp.cosh(rho - basis @ truth) - 1)

    eigenvalues, vectors = np.linalg.eigh(basis.T @ basis)
    worst_start = truth + 0.2 * vectors @ (eigenvalues[0] / eigenvalues)
    case = engd.suite.Case((functional, lambda theta: basis @ theta, worst_start), truth)
    condition = eigenvalues[1] / eigenvalues[0]
    assert observed(case, engd.GD(), max_iterations=60).rate == pytest.approx(
        (condition - 1) / (condition + 1), abs=1e-3
    )
