"""A success needs evidence, and each word of a message too."""

import autograd.numpy as anp
import numpy as np
import pytest
from numpy import exp, pi, sin

import engd_np as engd
from benchmarks.families import Trial, attempt
from benchmarks.families.stopping import stopped
from engd_np import Ball, Box, Energy, Field, Parameter, Points, Problem, Residual, div, grad, integral, laplacian

LINE, SQUARE, SPAN = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1)), Box(t=(0, 1))
X, Y, T = (SQUARE * SPAN).coordinates
L_SHAPE = engd.Polygon(x=[-1, 0, 0, 1, 1, -1], y=[-1, -1, 0, 0, 1, 1])
XS = np.linspace(0, 1, 40)


def half_an_equation():
    u = Field(LINE)
    return Residual(u.diff(X, X) + 1, Box(x=(0, 0.5))), Residual(u, LINE.boundary)


def equation_at_its_data():
    u = Field(LINE)
    return Residual(u.diff(X, X) + sin(XS), LINE, points=Points(x=XS)), Residual(u, LINE.boundary)


def jump_that_a_parameter_moves():
    u, edge = Field(LINE), Parameter(0.3)
    law = Residual(u.diff(X, X) + (1 + edge) * (edge < X), LINE), Residual(u, LINE.boundary)
    return *law, Residual(u - 0.08 * XS + np.maximum(XS - 0.6, 0) ** 2 / 2, Points(x=XS))


@pytest.mark.parametrize(
    ("terms", "why", "remedy"),
    [
        (half_an_equation, "no equation holds on a part", "State one there"),
        (equation_at_its_data, "exists only at its data", "known("),
        (jump_that_a_parameter_moves, "moves a jump", "Smooth the jump"),
    ],
)
def test_a_run_that_cannot_be_checked_is_unverified_and_says_what_would_help(terms, why, remedy):
    solution = engd.solve(Problem(*terms()), max_iterations=60)
    assert not solution.success
    assert all(words in solution.message for words in ("unverified", why, remedy)), solution.message
    assert np.isnan(solution.error())


def test_a_lack_of_memory_raises_no_verdict(monkeypatch):
    def refuse(*args):
        raise MemoryError

    monkeypatch.setattr("engd_np._steady.estimate.Outcome.evidence", refuse)
    u = Field(LINE)
    solution = engd.solve(Problem(Residual(u.diff(X, X) + 2, LINE), Residual(u, LINE.boundary)))
    assert not solution.success
    assert "would not fit in memory" in solution.message


@pytest.mark.parametrize("is_timed", [False, True])
def test_a_missing_wall_is_named_though_few_degrees_cannot_show_it(is_timed):
    cube = Box(x=(0, 1), y=(0, 1), z=(0, 1))
    whole, walls = cube * SPAN if is_timed else cube, cube.boundary - cube.face(y=1)
    miss = Field(whole) - X * Y
    terms = [Residual(laplacian(miss, *cube.coordinates) - (miss.diff(T) if is_timed else 0), whole)]
    terms += [Residual(miss, walls * SPAN), Residual(miss.at(t=0), cube)] if is_timed else [Residual(miss, walls)]
    solution = engd.solve(Problem(*terms), tol=1e-3)
    assert not solution.success
    assert "not unique" in solution.message


def test_a_missing_start_is_named_though_few_degrees_cannot_show_it():
    miss = Field(SQUARE * SPAN) - sin(X + Y + T)
    inside = Residual(miss.diff(T) - laplacian(miss, X, Y), SQUARE * SPAN)
    solution = engd.solve(Problem(inside, Residual(miss, SQUARE.boundary * SPAN)), tol=1e-4)
    assert not solution.success
    assert all(words in solution.message for words in ("not unique", "t = 0,"))


def test_an_axis_of_symmetry_needs_no_condition():
    miss = Field(SQUARE) - X**2 * Y
    inside = miss.diff(X, X) + miss.diff(X) / X + miss.diff(Y, Y)
    solution = engd.solve(Problem(Residual(inside, SQUARE), Residual(miss, SQUARE.boundary - SQUARE.face(x=0))))
    assert solution.success
    assert solution.error() < 1e-13


def test_a_system_with_a_fitted_field_has_the_error_of_its_equations():
    u, v, rate = Field(SPAN), Field(SPAN), Field(SPAN, hidden=(2,))
    laws = Residual(u.diff(T) + rate * u, SPAN), Residual(v.diff(T) - rate * u, SPAN), Residual(v.at(t=0))
    solution = engd.solve(Problem(*laws, Residual(u - exp(-XS - XS**2), Points(t=XS))))
    assert solution.success
    assert "given what was fitted" in solution.message
    leak = abs(solution(u + v - u.at(t=0), t=XS)).max()  # any solution of the equations has none
    assert leak / 10 < solution.error(u + v, t=XS).max() < max(10 * leak, 1e-12)
    assert np.isnan(solution.error(rate, t=0.5))


def test_an_optimal_control_has_the_error_of_its_state():
    u, force = Field(SPAN), Field(SPAN)
    cost = Energy((u**2 + force**2) / 2, SPAN)
    solution = engd.solve(Problem(cost, Residual(u.diff(T) - force, SPAN), Residual(u.at(t=0) - 1)))
    assert solution.success
    drift = solution(u.at(t=1) - 1 - integral(force, SPAN))
    assert solution.error(u, t=1) == pytest.approx(abs(drift), rel=0.5, abs=1e-10)


@pytest.mark.parametrize("depth", [10, 50, 300])
def test_rounding_that_grows_is_seen(depth):
    """u − 1 falls to exp(−depth), and then returns."""
    u = Field(SPAN)
    solution = engd.solve(Problem(Residual(u.diff(T) - 8 * depth * (T - 0.5) * (u - 1), SPAN), Residual(u.at(t=0) - 2)))
    miss = abs(solution(u, t=1) - 2)
    assert solution.success == (depth == 10)
    assert miss / 3 < solution.error(u, t=1)


def test_an_exact_unstable_equilibrium_is_a_success():
    u = Field(SPAN)
    assert engd.solve(Problem(Residual(u.diff(T) - 500 * u * (1 - u), SPAN), Residual(u.at(t=0)))).success


def test_a_species_that_is_wrong_where_it_has_decayed_fails():
    """The stiff problem E5 ends with its second and third species at 8.9e-23 (Hairer and Wanner, 1996)."""
    span = Box(t=(0, 1e13))
    a, b, c, d = species = [Field(span) for _ in range(4)]
    first, second, third, fourth = 7.89e-10 * a, 1.1e7 * a * c, 1.13e9 * b * c, 1.13e3 * d
    rates = -first - second, first - third, first - second - third + fourth, second - fourth
    laws = (Residual(one.diff(T) - rate, span) for one, rate in zip(species, rates, strict=True))
    solution = engd.solve(Problem(*laws, *(Residual(one.at(t=0)) for one in (a - 1.76e-3, b, c, d))))
    is_right = [solution(b, t=1e13), solution(c, t=1e13)] == pytest.approx([8.86e-23] * 2, rel=0.1, abs=0)
    assert solution.success == is_right
    assert is_right or "where it has decayed" in solution.message


@pytest.mark.slow
def test_a_chaotic_equation_of_fourth_order_is_not_swamped_by_rounding():
    from engd_np.suite import problems

    case = problems["kuramoto-sivashinsky"]
    solution = engd.solve(case.problem)
    assert 1 / 30 < solution.error() / case.error(solution) < 30


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "iterations"), [(10, 1), (118, 5), (8, 6)])
def test_the_error_at_a_weak_singularity_is_not_too_small(seed, iterations):
    run = stopped("singular", seed, {"max_iterations": iterations})
    assert 1 / 3 < run.estimate / run.error < 3


def test_a_few_cells_at_a_reentrant_corner_are_no_false_success():
    """One step on them, however lengthened, is a third of the error."""
    run = stopped("wedge", 525, {"max_iterations": 2})
    assert run.to_variation > 1e-3
    assert not run.success
    assert 1 / 1.5 < run.estimate / run.error < 1.5


@pytest.mark.slow
def test_a_short_step_inside_a_narrow_peak_is_no_success():
    """Cells have closed in on a peak in k(u), where Newton's steps are as short as it is narrow."""
    run = stopped("hidden", 807, {"max_iterations": 60})
    assert run.to_variation > 1e-2
    assert not run.success


def test_a_residual_whose_square_overflows_has_its_verdict():
    assert "no verdict" not in stopped("interface", 931, {"max_iterations": 10}).message


def tangential(vector):
    normal = engd.normal(L_SHAPE.boundary)
    return Residual(vector[0] * normal[1] - vector[1] * normal[0], L_SHAPE.boundary)


def test_an_electric_field_at_a_reentrant_corner_is_unverified():
    e = Field(L_SHAPE, shape=2)
    density = (e[1].diff(X) - e[0].diff(Y)) ** 2 + div(e, X, Y) ** 2
    solution = engd.solve(
        Problem(Energy(density + 1e-9 * e @ e, L_SHAPE), tangential(e - engd.tensor([1, 2]))), tol=1e-3
    )
    assert not solution.success
    assert "re-entrant corner near x = 0, y = 0" in solution.message


def test_an_elastic_body_with_such_conditions_has_its_estimate():
    u = Field(L_SHAPE, shape=2)
    strain = (grad(u, X, Y) + grad(u, X, Y).T) / 2
    problem = Problem(Energy((strain @ strain).trace(), L_SHAPE), tangential(u - engd.tensor([X, Y])))
    assert engd.solve(problem, tol=1e-3).error() < 1e-2


def test_maxwells_modes_at_a_reentrant_corner_are_unverified():
    """The lowest, 1.47562, is unbounded there."""
    e, level = Field(L_SHAPE, shape=2), Parameter(0)
    inside = Residual(laplacian(e, X, Y) + level * e, L_SHAPE)
    modes = engd.eigenmodes(
        Problem(inside, tangential(e), Residual(div(e, X, Y), L_SHAPE.boundary)), level, 1, tol=1e-2
    )
    assert [(mode.success, "nearer modes may be missing" in mode.message) for mode in modes] == [(False, True)]


TIMES = np.linspace(400, 700, 60)
PLATEAUS = {
    "peak": (lambda lib, t, a, b, c: a * lib.exp(-(((t - b) / c) ** 2)), (3, 550, 30)),
    "logistic": (lambda lib, t, a, b, c: a / (1 + lib.exp(b * (c - t))), (3, 0.05, 550)),
    "step": (lambda lib, t, a, b, c: a * lib.where(t > b, 1.0, 0.0) + c, (3, 550, 1)),
}


@pytest.mark.parametrize("name", PLATEAUS)
def test_a_plateau_is_no_minimum(name):
    model, true = PLATEAUS[name]
    data = model(np, TIMES, *true)
    plain = engd.least_squares(lambda theta: model(anp, TIMES, *theta) - data, [1.0, 1.0, 1.0])
    parameters = [Parameter(1) for _ in true]
    stated = engd.solve(Problem(Residual(model(np, T, *parameters) - data, Points(t=TIMES))))
    for solution in (plain, stated):
        assert not solution.success
        assert "plateau" in solution.message
        assert "at a stationary point" not in solution.message


def test_a_minimum_without_a_tangent_and_an_unused_entry_are_no_plateau():
    assert engd.least_squares(lambda theta: anp.array([theta[0] ** 2 + 1, theta[1] - 1]), [0.0, 3.0, 5.0]).success


def test_a_network_in_mid_descent_is_not_stationary():
    rng = np.random.default_rng(0)
    places = rng.uniform(-1, 1, (400, 3))

    def residual(layers):
        first, second, last = layers
        return anp.tanh(anp.tanh(places @ first) @ second) @ last - sin(places.sum(axis=1))

    start = [rng.normal(size=shape) / shape[0] ** 0.5 for shape in ((3, 20), (20, 20), (20,))]
    early = engd.least_squares(residual, start, max_iterations=20)
    assert engd.least_squares(residual, start, start=early, max_iterations=20).energy < early.energy / 10
    assert not early.success
    assert "not at a stationary point" in early.message


def test_a_fit_that_is_no_success_has_no_standard_errors():
    data = 3 * exp(-2 * XS) + 0.01 * np.random.default_rng(0).normal(size=len(XS))
    u, rate = Field(LINE), Parameter(30, positive=True)
    stated = engd.solve(
        Problem(Residual(u.diff(X) + rate * u, LINE), Residual(u - data, Points(x=XS))), max_iterations=1
    )
    plain = engd.least_squares(lambda theta: theta[0] * anp.exp(-theta[1] * XS) - data, [1.0, 30], max_iterations=1)
    assert not (stated.success or plain.success)
    assert np.isnan([stated.std(rate), stated.std(u, x=0.5), plain.std(1)]).all()
    assert "±" not in str(stated)


def test_a_layer_that_rounding_cannot_place_is_not_called_accurate_or_not_unique():
    u = Field(LINE)
    solution = engd.solve(
        Problem(Residual(5e-5 * u.diff(X, X) + u - u**3, LINE), Residual(u - 2 * X + 1, LINE.boundary))
    )
    assert not solution.success
    assert "working precision doesn't determine it" in solution.message


def test_a_problem_that_the_solver_has_lost_is_not_said_to_have_no_solution():
    message = attempt(Trial("system", 3004, "other-units"), max_iterations=60).message
    assert not any(words in message for words in ("no solution", "not unique"))


@pytest.mark.slow
def test_a_jump_in_the_data_is_no_blow_up():
    rod = Box(x=(-1, 1))
    u = Field(rod * SPAN)
    start, inlet = Residual(u.at(t=0) - np.where(X < 0, 0.5, 1), rod), Residual(u.at(x=-1) - 0.5, SPAN)
    solution = engd.solve(Problem(Residual(u.diff(T) + u * u.diff(X), rod * SPAN), start, inlet))
    assert "jump in its data" in solution.message
    assert "blows up" not in solution.message


def test_a_failed_energy_is_not_told_to_try_an_energy():
    u = Field(LINE)
    solution = engd.solve(Problem(Energy(X**0.96 * u.diff(X) ** 2, LINE), Residual(u - X, LINE.boundary)))
    assert not solution.success
    assert "Energy" not in solution.message


def test_a_message_names_few_of_many_coordinates():
    cube = Box(**{f"x{axis}": (0, 1) for axis in range(30)})
    u = Field(cube, hidden=(2,))
    problem = Problem(Residual(laplacian(u, *cube.coordinates) + 1, cube), Residual(u, cube.boundary))
    message = engd.solve(problem, max_iterations=1).message
    assert "x0 = " in message
    assert "x29" not in message


@pytest.mark.filterwarnings("error")
def test_a_field_is_nan_outside_its_domain():
    plate = SQUARE - Ball(0.2, x=0.5, y=0.5)
    u = Field(plate)
    solution = engd.solve(Problem(Residual(laplacian(u, X, Y), plate), Residual(u - X * Y, plate.boundary)))
    assert solution(u, x=[0.1, 0.5, 0.7, 2], y=0.5) == pytest.approx([0.05, np.nan, 0.35, np.nan], nan_ok=True)
    assert solution(integral(u, LINE), y=[0.1, 0.5]) == pytest.approx([0.05, np.nan], nan_ok=True)
    assert np.isnan(solution.error(u, x=0.5, y=0.5))
    assert solution(np.where(X < 0.3, u, 7), x=0.5, y=0.5) == 7


def test_a_chosen_network_warns_of_an_integral_across_a_hole():
    plate = SQUARE - Ball(0.2, x=0.5, y=0.5)
    u = Field(plate, hidden=(3,))
    solution = engd.solve(Problem(Residual(u - sin(pi * X), plate)), max_iterations=1)
    with pytest.warns(UserWarning, match="outside its domain"):
        assert np.isfinite(solution(integral(u, LINE), y=0.5))
