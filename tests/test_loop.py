"""Budgets, status, callbacks and the best iterate; and users' own functions and methods."""

import dataclasses
import io
import sys

import autograd.numpy as anp
import numpy as np
import pytest
import zoo
from autograd.scipy.special import erf

import engd_np as engd

T = np.linspace(0, 2, 20)
METHODS = [engd.ENGD(), engd.ENGD.paper(), engd.NGD(), engd.GD(), engd.Adam(), engd.BFGS()]


def residual(theta):
    return theta[0] * anp.exp(-theta[1] * T) - 2 * np.exp(-1.3 * T)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_every_method_descends_and_keeps_its_books(method):
    seen = []
    solution = engd.solve(zoo.poisson(), method, max_iterations=8, callback=seen.append)
    history = solution.history
    assert (solution.status, solution.iterations, solution.success) == ("max_iterations", 8, False)
    assert [state.iteration for state in seen] == list(history["iteration"][1:])
    assert [state.energy for state in seen] == list(history["energy"][1:])
    assert solution.energy == pytest.approx(history["energy"].min())
    assert solution.energy < history["energy"][0]
    assert solution.energy == pytest.approx(engd.objective(zoo.poisson()).energy(solution.theta))
    assert (np.diff(history["seconds"]) > 0).all()
    assert list(solution.weights) == ["pde", "wall"]


@pytest.mark.parametrize("method", [*METHODS[:4], engd.Adam(step=0.05), engd.BFGS(), engd.ENGD(step=0.5)], ids=repr)
def test_every_method_solves_a_small_fit(method):
    solution = engd.least_squares(residual, [1, 1], method, max_iterations=800)
    assert solution.x == pytest.approx([2, 1.3], rel=1e-10)
    assert solution.success


def test_methods_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        engd.ENGD().damping = 1


def test_budgets_callbacks_and_tolerance_stop_a_run():
    assert engd.solve(zoo.poisson(), max_time=0).status == "max_time"
    stopped = engd.solve(zoo.poisson(), callback=lambda state: np.bool_(state.iteration == 3))
    assert (stopped.status, stopped.iterations) == ("stopped", 3)
    loose, tight = (engd.least_squares(residual, [1, 1], tol=tol) for tol in (1e-1, 0))
    assert loose.status == tight.status == "converged"
    assert loose.iterations < tight.iterations < 30


@pytest.mark.parametrize("calls", [3, 11, 37])
def test_ctrl_c_returns_the_best_so_far(calls, monkeypatch):
    from engd_np._assembly.terms import ProblemObjective

    evaluate, countdown = ProblemObjective.evaluate, iter(range(calls, -99, -1))

    def interrupted(self, theta):
        if next(countdown) == 0:
            raise KeyboardInterrupt
        return evaluate(self, theta)

    monkeypatch.setattr(ProblemObjective, "evaluate", interrupted)
    solution = engd.solve(zoo.poisson())
    assert solution.status == "stopped"
    assert solution.energy == pytest.approx(solution.history["energy"].min())


def test_nan_never_replaces_the_last_good_parameters():
    def logarithm(theta):
        return anp.log(theta) + 5

    bare = engd.least_squares(logarithm, [1.0], engd.ENGD(damping=0, step=1))
    assert (bare.status, bare.success, list(bare.x)) == ("diverged", False, [1.0])
    assert engd.least_squares(logarithm, [1.0]).x == pytest.approx([np.exp(-5)])


def test_an_own_method_runs_under_the_same_loop():
    def newton_then_nonsense(objective):
        theta = objective.theta0
        for _ in range(8):
            theta -= np.linalg.solve(objective.gram(theta), objective.gradient(theta))
            yield theta
        theta += 1
        yield theta

    solution = engd.least_squares(residual, [1, 1], newton_then_nonsense)
    assert (solution.status, solution.iterations, solution.success) == ("stalled", 9, True)
    assert solution.x == pytest.approx([2, 1.3], rel=1e-13)


@pytest.mark.parametrize(
    ("is_terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_the_bar_shows_on_a_terminal(is_terminal, progress, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    engd.least_squares(residual, [1, 1], progress=progress)
    assert bool(stream.getvalue()) == shown


@pytest.mark.parametrize(
    "model",
    [
        lambda theta: np.stack([theta[0] * T, theta[1] * T**2]).sum(axis=0),
        lambda theta: np.array([float(theta[0]), 1.0]) * theta[1],
        lambda theta: np.where(T < 1, theta[0] * T, theta[1] * T),
        lambda theta: theta[0] * T + getattr(theta[1], "_value", theta[1]) * T**2,
    ],
)
def test_a_derivative_hidden_from_autograd_is_right_or_explained(model):
    try:
        view = engd.objective(lambda rho: anp.sum(rho**2), model, [1.0, 2.0])
    except (ValueError, TypeError) as error:
        assert "autograd.numpy" in str(error)
    else:
        zoo.assert_close(view.tangents(view.theta0), zoo.central_difference(model, view.theta0), 1e-9)


def test_a_wrong_derivative_in_a_field_is_explained():
    u = engd.Field.from_function(zoo.line, lambda theta, at: theta[0] * getattr(at, "_value", at) ** 2, [1.0], name="u")
    with pytest.raises(ValueError, match="'u' does not match a difference quotient"):
        engd.solve(engd.Problem(engd.Residual(u.diff(zoo.x) - 1, zoo.line)))


def test_functions_without_a_forward_rule_work():
    target = erf(0.7 * T) + np.linalg.solve(np.eye(20) * 1.5, T)
    solution = engd.least_squares(lambda b: erf(b[0] * T) + anp.linalg.solve(np.eye(20) * b[1], T) - target, [1, 1])
    assert solution.x == pytest.approx([0.7, 1.5], rel=1e-13)


@pytest.mark.parametrize(
    ("functional", "model", "theta0", "expected"),
    [
        (lambda rho: anp.sum(rho**2), lambda theta: theta, [3.0, -1e6], [0, 0]),
        (lambda rho: anp.sum((rho**2 - 1) ** 2), lambda theta: theta, [0.1], [1]),
        (lambda rho: anp.sum(anp.sqrt(1 + (rho - 5) ** 2)), lambda theta: theta, [-40.0], [5]),
        (lambda rho: anp.sum(rho**4 / 4 - rho), lambda theta: theta, [0.0], [1]),
        (lambda rho: anp.sum(anp.cosh(rho - 2)), lambda theta: anp.outer(theta, anp.ones(3)), [0.0, 1.0], [2, 2]),
    ],
)
def test_minimize_copes_with_zero_flat_and_negative_curvature(functional, model, theta0, expected):
    solution = engd.minimize(functional, model, theta0)
    assert (solution.status, solution.success) == ("converged", True)
    assert solution.x == pytest.approx(expected, abs=1e-13)


def test_least_squares_does_not_square_the_condition_number():
    matrix = np.vander(np.linspace(0, 1, 40), 14)
    assert np.linalg.cond(matrix) > 1e9
    solution = engd.least_squares(lambda theta: matrix @ theta - matrix.sum(axis=1), np.zeros(14), tol=0)
    assert solution.x == pytest.approx(np.ones(14), abs=1e-5)


@pytest.mark.parametrize(
    ("message", "mistake"),
    [
        ("theta0 is not finite", lambda: engd.least_squares(residual, [1, np.nan])),
        ("theta0 is empty", lambda: engd.least_squares(residual, {})),
        ("residual is not finite", lambda: engd.least_squares(lambda theta: anp.log(theta), [-1.0])),
        ("complex", lambda: engd.least_squares(lambda theta: 1j * theta, [1.0])),
        ("one number", lambda: engd.minimize(lambda rho: rho, residual, [1, 1])),
        ("must yield", lambda: engd.least_squares(residual, [1, 1], lambda objective: objective.theta0)),
    ],
)
def test_bad_functions(message, mistake):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
