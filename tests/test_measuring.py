"""What the suite measures, and that it compares like with like."""

import time
from math import inf, isnan, pi

import numpy as np
import pytest
import scipy.stats
import zoo
from zoo import line, x

import engd_np as engd
from engd_np import suite
from engd_np.suite import _measure
from engd_np.suite._library import steady
from engd_np.suite._results import COLUMNS
from engd_np.suite._summary import Ranking


def standing(objective):
    yield objective.theta0


def test_ranked_methods_share_one_objective_and_the_adaptive_solver_stands_apart():
    case, methods = suite.problems["liouville"], ["engd", "engd-fixed", "gd", "lm"]
    adaptive, *ranked = records = suite.run({"case": case}, methods, 1, max_iterations=3, max_time=60)
    view = engd.objective(case.problem)
    assert {(run["adaptive"], run["rows"], run["parameters"], run["model"]) for run in ranked} == {
        (False, *view.tangents(view.theta0).shape, "a 2-48-1 tanh network")
    }
    assert ranked[0]["loss"] == view.energy(engd.solve(case.problem, adapt=False, max_iterations=3).theta)
    assert adaptive["adaptive"] and "cell" in adaptive["model"]
    comparison = Ranking(records)
    assert adaptive["l2_error"] < ranked[0]["l2_error"]
    assert [method for method in methods if comparison.is_best("case", method)] == ["engd-fixed"]


def test_a_ranked_method_keeps_its_weights_beside_an_energy():
    problem, weights = zoo.constrained(), []

    def noting(objective):
        weights.append(objective.gram(first.theta0))
        yield from suite.methods["lm"](objective)

    first = engd.objective(problem)
    suite.run({"case": suite.Case(problem, {problem._unknowns[0]: 1})}, [noting], 1, max_iterations=210, max_time=60)
    assert len(weights) > 1  # the multipliers have moved
    assert all(np.array_equal(gram, first.gram(first.theta0)) for gram in weights)


def test_each_kind_of_evaluation_is_counted():
    def busy(objective):
        theta = objective.theta0
        while True:
            objective.vjp(theta, objective.jvp(theta, objective.gradient(theta)))
            objective.tangents(theta), objective.gradient(theta), objective.energy(theta + 1)
            yield (theta := theta + 1e-3)

    for name in ("rosenbrock", "poisson-2d"):
        few, many = (suite.run([name], [busy], 1, max_iterations=count, max_time=60)[0] for count in (2, 3))
        kinds = ("energies", "gradients", "tangents", "products")
        assert [many[kind] - few[kind] for kind in kinds] == [2, 2, 1, 2]
        assert set(np.diff(many["trace"]["passes"])) == {6 + min(many["rows"], many["parameters"])}
        assert many["cpu_seconds"] > 0


def test_the_norms_of_a_known_error():
    u = engd.Field.from_function(line, lambda theta, at: theta[0] + 0 * at, [1.0])
    problem, truth = engd.Problem(engd.Residual(u - 1, line)), 1 + np.sin(pi * x)
    cases = {"formula": suite.Case(problem, {u: truth}), "table": suite.Case(problem, {u: engd.known(np.exp, x)})}
    formula, table = suite.run(cases, [standing], 1, max_time=60)
    squares, slopes = 1.5 + 4 / pi, pi**2 / 2
    assert formula["l2_error"] == pytest.approx((0.5 / squares) ** 0.5, rel=0.02)  # of 4,000 random points
    assert formula["h1_error"] == pytest.approx(((0.5 + slopes) / (squares + slopes)) ** 0.5, rel=0.02)
    assert formula["max_error"] == pytest.approx(0.5, rel=1e-8)
    assert (table["h1_error"], table["max_error"]) == (None, pytest.approx(1 - 1 / np.e, rel=1e-3))


def test_a_tensor_has_errors_and_each_unknown_its_model():
    u, level = engd.Field(line, shape=(2,), hidden=(2,), name="u"), engd.Parameter(1, name="level")
    case = suite.Case(engd.Problem(engd.Residual(u - level, line), engd.Residual(level - 2)), {u: 2})
    (record,) = suite.run({"case": case}, ["engd-fixed"], 1, max_iterations=30, max_time=60)
    assert record["model"] == "a 1-2-1 tanh network for u[0], u[1]; a number for level"
    assert record["l2_error"] <= record["h1_error"] < 1e-9


@pytest.mark.parametrize(("budget", "iterations", "error"), [(250, 2, 0.5), (50, 0, 1.0)])
def test_an_iterate_that_comes_late_does_not_count(budget, iterations, error, monkeypatch):
    skipped = []

    def slow(objective):
        for share in (0.25, 0.5, 1):
            skipped.append(100)
            yield np.array([share])

    monkeypatch.setattr(_measure, "perf_counter", lambda: time.perf_counter() + sum(skipped))
    case = suite.Case((lambda theta: theta - 1, [0.0]), [1.0])
    (record,) = suite.run({"case": case}, [slow], 1, max_time=budget)
    assert (record["status"], record["iterations"], record["l2_error"]) == ("max_time", iterations, error)
    assert record["seconds"] <= budget


def test_methods_with_one_name_all_run():
    def moved(length):
        return lambda objective: iter([objective.theta0 + length])

    records = suite.run(["rosenbrock", "rosenbrock"], [moved(0.01), moved(0.02), standing, standing], 1, max_time=60)
    assert [record["method"] for record in records] == ["<lambda>", "<lambda> (2)", "standing"]
    assert len({record["l2_error"] for record in records}) == 3


def test_an_order_has_its_uncertainty_and_a_network_has_none():
    errors = np.exp(-(1.5 ** np.arange(2, 6)) + [0, 0.1, -0.1, 0])
    found, fit = suite.convergence_order(errors), scipy.stats.linregress(np.log(errors[:-1]), np.log(errors[1:]))
    order, steps, _, message = found
    assert (order, steps, found.uncertainty) == pytest.approx((fit.slope, 3, fit.stderr))
    assert f"± {fit.stderr:.2f}" in message
    assert isnan(suite.convergence_order(errors[:3]).uncertainty)
    small, network = suite.run(["polynomial-ritz", "ritz-1d"], ["engd-fixed"], 1, max_iterations=30, max_time=60)
    assert small["order"] == pytest.approx(2, abs=0.05)
    assert small["order_uncertainty"] < 0.05
    assert network["order"] is network["order_uncertainty"] is None


def test_profiles_follow_their_definitions():
    def record(problem, method, seconds, passes, error=1e-9):
        trace = {"seconds": [seconds / 2, seconds], "passes": [1, passes], "error": [0.5, error]}
        given = {"problem": problem, "method": method, "seconds": seconds, "l2_error": error, "parameters": 9}
        return dict.fromkeys(COLUMNS) | given | {"trace": trace, "adaptive": method == "apart"}

    runs = [record("p", "a", 1, 50), record("p", "b", 4, 20), record("p", "apart", 0.1, 2)]
    comparison = Ranking([*runs, record("q", "a", 1, 10, 0.1), record("q", "b", 3, 70)])
    assert comparison.performance_ratios(1e-5).tolist() == [[1, 4], [inf, 1]]
    assert comparison.budgets(1e-5).tolist() == [[5, 2], [inf, 7]]


@pytest.mark.slow
def test_jobs_give_the_records_of_one_process():
    problems = {"named": "rosenbrock", "mine": suite.problems["liouville"]}
    methods = {"gd": "gd", "closure": lambda objective: iter([objective.theta0 * 0.9]), "broken": lambda _: 1 / 0}
    one, two = (suite.run(problems, methods, 2, max_iterations=5, max_time=60, jobs=jobs) for jobs in (1, 2))
    keys = ("problem", "method", "seed", "status", "l2_error", "energies")
    assert [[run[key] for key in keys] for run in one] == [[run[key] for key in keys] for run in two]


def test_the_series_for_four_holes_gives_the_published_value():
    assert steady._around_holes(np.zeros(1, complex)) @ steady._fitted_to_holes() == pytest.approx(
        [0.233584922311], rel=1e-11
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "limit"), [("heat-multiscale", 1e-9), ("heat-nd", 1e-6), ("poisson-inverse", 2e-2)])
def test_pinnacles_cases(name, limit):
    solution = (case := suite.problems[name]).solve(engd.ENGD())
    assert solution.success
    assert case.error(solution) < limit
