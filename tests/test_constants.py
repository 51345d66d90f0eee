"""Constants, the derivatives of solutions in them, and solutions as givens."""

import pickle

import numpy as np
import pytest
from numpy import cos, exp, pi, sin

import engd_np as engd
from engd_np import Box, Constant, Energy, Field, Parameter, Points, Problem, Residual, integral, laplacian

LINE, SQUARE, SPAN = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1)), Box(t=(0, 1))
X, Y, T = (SQUARE * SPAN).coordinates
XS = np.linspace(0.1, 0.9, 5)


def screened(hidden=None):
    """Its solution is exp(−c·x)."""
    u, c = Field(LINE, hidden=hidden, name="u"), Constant(2.0, name="c")
    return Problem(Residual(u.diff(X, X) - c**2 * u, LINE), Residual(u - exp(-c * X), LINE.boundary)), u, c


def test_a_solve_takes_other_values_and_its_solution_remembers_them():
    problem, u, c = screened()
    first, second, by_name = (engd.solve(problem, constants=given) for given in (None, {c: 3}, {"c": 3}))
    assert (first(c), second(c), by_name("c"), c.value) == (2, 3, 3, 2)
    assert first(u * exp(c * X), x=XS) == pytest.approx(1, abs=1e-12)
    assert second(u, x=XS) == pytest.approx(exp(-3 * XS), abs=1e-12)


@pytest.mark.parametrize("given", [{"d": 1}, {Constant(1.0): 1}, {"c": np.nan}, {"c": "three"}, [3]])
def test_wrong_constants_are_refused(given):
    with pytest.raises((ValueError, TypeError), match="constant"):
        engd.solve(screened()[0], constants=given)


@pytest.mark.parametrize(("hidden", "accuracy"), [(None, 1e-11), ((12,), 1e-7)])
def test_a_derivative_is_total(hidden, accuracy):
    problem, u, c = screened(hidden)
    solution = engd.solve(problem)
    assert solution.derivative(u, c, x=XS) == pytest.approx(-XS * exp(-2 * XS), abs=accuracy)
    assert solution.derivative(c * integral(u, LINE), "c") == pytest.approx(exp(-2), abs=accuracy)
    assert solution.derivative(u.diff(X), c, x=0) == pytest.approx(-1, abs=100 * accuracy)


def test_a_derivative_broadcasts_and_is_nan_outside():
    problem, u, c = screened()
    found = engd.solve(problem).derivative(engd.tensor([u, c]), c, x=[[0.5], [2.0]])
    assert found.shape == engd.solve(problem)(engd.tensor([u, c]), x=[[0.5], [2.0]]).shape
    assert sorted(found[np.isfinite(found)].ravel())[0] == pytest.approx(-exp(-1) / 2)
    assert np.isnan(found).any()


def test_a_constant_that_the_problem_lacks_changes_only_the_expression():
    problem, u, _ = screened()
    gain = Constant(3.0)
    assert engd.solve(problem).derivative(gain**2 * u, gain, x=1) == pytest.approx(6 * exp(-2))


def test_the_derivative_of_an_evolution():
    u, c = Field(LINE * SPAN), Constant(0.3)
    problem = Problem(
        Residual(u.diff(T) - c * u.diff(X, X), LINE * SPAN),
        Residual(u, LINE.boundary * SPAN),
        Residual(u - sin(pi * X), LINE * SPAN.face(t=0)),
    )
    found = engd.solve(problem, tol=1e-9).derivative(u, c, x=0.5, t=XS)
    assert found == pytest.approx(-(pi**2) * XS * exp(-0.3 * pi**2 * XS), rel=1e-7)


def test_the_derivative_of_an_eigenvalue_is_that_of_perturbation_theory():
    u, level, c = Field(LINE), Parameter(0), Constant(0.0)
    problem = Problem(Residual(u.diff(X, X) + (level - c * X**2) * u, LINE), Residual(u, LINE.boundary))
    for number, mode in enumerate(engd.eigenmodes(problem, level, 2), 1):
        assert mode.derivative(level, c) == pytest.approx(1 / 3 - 1 / (2 * (number * pi) ** 2), rel=1e-10)


def test_a_repeated_eigenvalue_has_a_derivative_only_along_a_branch():
    u, level, shift, slant = Field(SQUARE), Parameter(0), Constant(0.0), Constant(0.0)
    equation = laplacian(u, X, Y) + (level - shift - slant * (X**2 + X * Y)) * u
    modes = engd.eigenmodes(
        Problem(Residual(equation, SQUARE), Residual(u, SQUARE.boundary)), level, 2, near=49, tol=1e-8
    )
    assert modes[0].derivative(level, shift) == pytest.approx(1, rel=1e-6)
    with pytest.raises(ValueError, match="repeated one"):
        modes[0].derivative(level, slant)


def test_the_derivative_of_a_minimiser():
    u, c = Field(LINE), Constant(2.0)
    solution = engd.solve(Problem(Energy(c * u.diff(X) ** 2 / 2 - u, LINE), Residual(u, LINE.boundary)))
    assert solution.derivative(u, c, x=0.5) == pytest.approx(-1 / 32, rel=1e-9)


def test_the_derivative_of_a_fit():
    slope, c = Parameter(1.0), Constant(2.0)
    readings = XS**2
    solution = engd.solve(Problem(Residual(slope * X**c - readings + 0.1, Points(x=XS))))
    best = [(XS**power) @ (readings - 0.1) / np.sum(XS ** (2 * power)) for power in (2 - 1e-5, 2 + 1e-5)]
    assert solution.derivative(slope, c) == pytest.approx((best[1] - best[0]) / 2e-5, rel=1e-6)


def test_the_derivative_in_the_place_of_a_jump():
    u, edge = Field(LINE), Constant(0.4)
    problem = Problem(Residual(u.diff(X, X) + np.where(edge > X, 1, 0), LINE), Residual(u, LINE.boundary))
    assert engd.solve(problem).derivative(u, edge, x=0.8) == pytest.approx(0.4 * 0.2, rel=1e-6)


def test_constants_are_saved_and_pickled(tmp_path):
    problem, u, c = screened()
    solution = engd.solve(problem, constants={c: 3})
    solution.save(tmp_path / "run.npz")
    assert engd.load(tmp_path / "run.npz")("c") == 3
    for returned in engd.load(tmp_path / "run.npz", problem), pickle.loads(pickle.dumps(solution)):
        assert returned.derivative(u, c, x=0.5) == pytest.approx(-exp(-1.5) / 2, rel=1e-10)
    with pytest.raises(ValueError, match=r"load\(path, problem\)"):
        engd.load(tmp_path / "run.npz").derivative("u", "c", x=0.5)


def test_a_solution_is_a_given_with_its_derivatives():
    u, v = Field(SQUARE), Field(SQUARE)
    exact = sin(X) * exp(Y)
    first = engd.solve(Problem(Residual(laplacian(u, X, Y), SQUARE), Residual(u - exact, SQUARE.boundary)))
    given = first(u, x=X, y=Y)
    problem = Problem(
        Residual(laplacian(v, X, Y) - 2 * given.diff(X), SQUARE), Residual(v - X * exact, SQUARE.boundary)
    )
    assert engd.solve(problem)(v, x=XS, y=0.3) == pytest.approx(XS * sin(XS) * exp(0.3), abs=1e-10)

    w = Field(LINE)
    along_diagonal = Problem(Residual(w - first(u, x=X, y=1 - X).diff(X), LINE))
    assert engd.solve(along_diagonal)(w, x=XS) == pytest.approx((cos(XS) - sin(XS)) * exp(1 - XS), abs=1e-9)


@pytest.mark.slow
def test_the_derivative_of_a_cylinders_drag_is_a_difference_of_solves():
    from benchmarks.designs import cylinder

    problem, viscosity, drag = cylinder()
    solution = engd.solve(problem, tol=1e-4)
    below, above = (
        engd.solve(problem, tol=1e-4, start=solution, constants={viscosity: 1e-3 + step})(drag)
        for step in (-1e-6, 1e-6)
    )
    assert solution.derivative(drag, viscosity) == pytest.approx((above - below) / 2e-6, rel=1e-5)
