"""`follow`: branches, their folds, and their files."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, minimize_scalar

import engd_np as engd
from benchmarks.designs import bratu, combustion
from engd_np import Box, Constant, Parameter, Problem, Residual

LINE = Box(x=(0, 1))
HALF_WIDTH = brentq(lambda z: z * np.tanh(z) - 1, 1, 2, xtol=1e-15)
BRATU_FOLD = 8 * (HALF_WIDTH / np.cosh(HALF_WIDTH)) ** 2


def cubic():
    load, x = Constant(-1.0, name="load"), Parameter(-2.0, name="x")
    return Problem(Residual(x**3 / 3 - x - load)), x, load


@pytest.fixture(scope="module")
def on_interval():
    problem, u, load = bratu(LINE)
    return engd.follow(problem, load, 4), problem, u, load


def test_bratus_fold_is_passed_and_located(on_interval):
    branch, _, u, load = on_interval
    (fold,) = branch.folds
    assert branch.success and fold.success
    assert fold(load) == pytest.approx(BRATU_FOLD, rel=1e-12)
    assert fold.error(load) < 1e-10
    assert fold(u, x=0.5) == pytest.approx(2 * np.log(np.cosh(HALF_WIDTH)), rel=1e-8)


def test_each_solution_is_on_the_branch_and_in_order(on_interval):
    branch, _, u, load = on_interval
    peaks, loads = (np.array([one(e, x=0.5) for one in branch.solutions]) for e in (u, load))
    assert all(one.success for one in branch.solutions)
    assert (np.diff(peaks) > 0).all()
    assert (loads[0], loads[-1]) == (1, 1)
    assert loads == pytest.approx(8 * np.arccosh(np.exp(peaks / 2)) ** 2 / np.exp(peaks), rel=1e-10)


def test_a_branch_is_saved_and_loaded(on_interval, tmp_path):
    branch, problem, u, load = on_interval
    branch.save(tmp_path / "branch.npz")
    bare, whole = engd.load(tmp_path / "branch.npz"), engd.load(tmp_path / "branch.npz", problem)
    assert repr(bare) == repr(whole) == repr(branch)
    assert bare.folds[0]("u", x=0.5) == whole.folds[0](u, x=0.5) == branch.folds[0](u, x=0.5)
    assert [one(load) for one in whole.solutions] == [one(load) for one in branch.solutions]
    assert engd.solve(problem, start=whole.solutions[-1])(u, x=0.5) == pytest.approx(branch.solutions[-1](u, x=0.5))


def test_a_notebook_shows_its_fold():
    load, root = engd.Constant(-1.0, name="<load>"), engd.Parameter(-1.0)
    branch = engd.follow(engd.Problem(engd.Residual(root**2 + load - 0.25)), load, to=1)
    assert "&lt;load&gt; = 0.25<" in branch._repr_html_()


def test_its_plot_shows_the_solutions(on_interval):
    branch, _, u, load = on_interval
    for fixed in {"x": 0.5}, {}:
        loads, peaks = branch.plot(u, **fixed).lines[0].get_data()
        assert list(loads) == [one(load) for one in branch.solutions]
        assert peaks == pytest.approx([one(u, x=0.5) for one in branch.solutions], rel=1e-3)
    plt.close("all")


def test_an_s_shaped_branch_has_both_folds():
    def load_at(peak):
        """The distance at which u″ = −f(u) falls from its peak to zero is half the root of the load."""
        fall = solve_ivp(
            lambda _, u: [u[1], -np.exp(u[0] / (1 + abs(u[0]) / 5))],
            (0, 9),
            [peak, 0],
            "DOP853",
            events=lambda _, u: u[0],
            rtol=1e-12,
            atol=1e-12,
        )
        return (2 * fall.t_events[0][0]) ** 2

    problem, _, load = combustion()
    branch = engd.follow(problem, load, 6)
    ignition = -minimize_scalar(lambda peak: -load_at(peak), bounds=(1, 4)).fun
    extinction = minimize_scalar(load_at, bounds=(8, 30)).fun
    assert [fold(load) for fold in branch.folds] == pytest.approx([ignition, extinction], rel=1e-9)
    assert branch.success and branch.solutions[-1](load) == 6


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_units_and_direction_change_no_fold(unit):
    load, x = Constant(unit), Parameter(2 / unit)
    branch = engd.follow(Problem(Residual((unit * x) ** 3 / 3 - unit * x - load / unit)), load, -unit)
    assert [fold(load) / unit for fold in branch.folds] == pytest.approx([-2 / 3, 2 / 3], rel=1e-11)


def test_what_was_found_survives_an_early_end():
    problem, _, load = cubic()
    seen = []
    stopped = engd.follow(problem, load, 1, callback=lambda one: seen.append(one) or len(seen) == 3)
    assert (stopped.solutions, stopped.success) == (seen, False) and "callback" in stopped.message

    def interrupt(solution):
        raise KeyboardInterrupt

    interrupted = engd.follow(problem, load, 1, callback=interrupt)
    assert len(interrupted.solutions) == 1 and "interrupted" in interrupted.message
    late = engd.follow(problem, load, 1, max_time=0)
    assert not late.success and "max_time" in late.message


def test_a_start_beyond_the_fold_gives_no_branch():
    problem, u, load = bratu(LINE)
    branch = engd.follow(problem, load, 5, constants={load: 4})
    assert (branch.solutions, branch.success) == ([], False)
    with pytest.raises(ValueError, match="no solutions"):
        branch.plot(u)


@pytest.mark.parametrize(
    ("constant", "to", "words"), [("load", -1, "already"), ("lode", 1, "lode"), ("load", np.inf, "to")]
)
def test_a_wrong_interval_is_refused(constant, to, words):
    with pytest.raises(ValueError, match=words):
        engd.follow(cubic()[0], constant, to)


@pytest.mark.slow
def test_bratus_fold_on_the_square():
    problem, _, load = bratu(Box(x=(0, 1), y=(0, 1)))
    (fold,) = engd.follow(problem, load, 7, constants={load: 6}).folds
    assert fold(load) == pytest.approx(6.808124423, abs=1e-8)
