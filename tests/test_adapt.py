"""`adapt=` alone decides what the library may change."""

import numpy as np
import pytest
import zoo
from zoo import line, x

import engd_np as engd
from engd_np import Energy, Field, Parameter, Points, Problem, Residual
from engd_np.suite import problems

XS = np.linspace(0, 1, 41)


@pytest.mark.parametrize("method", [engd.ENGD(), engd.ENGD.paper(), engd.GD()], ids=repr)
@pytest.mark.parametrize("name", ["liouville", "predator-prey", "minimal-surface", "eigenvalue"])
def test_without_it_every_iterate_is_one_of_the_first_objective(name, method):
    problem, states = problems[name].problem, []
    solution = engd.solve(problem, method, seed=2, adapt=False, max_iterations=35, callback=states.append)
    view = engd.objective(problem, seed=2)
    assert [state.energy for state in states] == [view.energy(state.theta) for state in states]
    assert solution.history["energy"][0] == view.energy(view.theta0) > solution.energy == view.energy(solution.theta)


def assert_on_its_first_objective(solution, problem):
    assert solution.success
    assert solution.weights == engd.solve(problem, adapt=False, max_iterations=0).weights
    assert solution.energy == engd.objective(problem).energy(solution.theta)


def test_multipliers_alone_enforce_a_condition_beside_an_energy():
    u, truth = Field(line), np.exp(x) * np.sin(3 * x) + 1
    problem = Problem(Energy(u.diff(x) ** 2 / 2 + truth.diff(x, x) * u, line), Residual(u - truth, line.boundary))
    solution = engd.solve(problem, adapt=False)
    assert_on_its_first_objective(solution, problem)
    assert abs(solution(u - truth, x=XS)).max() < 5e-9


@pytest.mark.slow
def test_multipliers_alone_enforce_an_equation_beside_noisy_data():
    data = 2 * np.exp(-1.3 * XS) + 0.05 * np.random.default_rng(0).normal(size=len(XS))
    u, rate = Field(line), Parameter(0.5)
    problem = Problem(Residual(u.diff(x) + rate * u, line), Residual(u - data, Points(x=XS)))
    solution = engd.solve(problem, adapt=False)
    assert_on_its_first_objective(solution, problem)
    closed = engd.solve(Problem(Residual(Parameter(1) * np.exp(-rate * x) - data, Points(x=XS))))
    assert solution(rate) == pytest.approx(closed(rate), rel=1e-5)


@pytest.mark.slow
def test_by_default_only_engd_adapts_but_any_method_may():
    """The first network is too small for this wave. On a much shorter one, undamped steps succeed only by luck."""
    u = Field(line)
    problem = Problem(Residual(u.diff(x) - 60 * np.cos(60 * x), line), Residual(u.at(x=0)))
    size = len(engd.objective(problem).theta0)
    default, adapted = (engd.solve(problem, engd.ENGD.paper(), adapt=one, max_iterations=900) for one in (None, True))
    assert len(default.theta) == size < len(adapted.theta)
    errors = [abs(solution(u - np.sin(60 * x), x=XS)).max() for solution in (default, adapted)]
    assert errors[1] < errors[0] / 100
    np.testing.assert_array_equal(engd.solve(problem, adapt=True).theta, engd.solve(problem).theta)


@pytest.mark.parametrize("build", [zoo.constrained, zoo.inverse])
def test_it_resumes_exactly_and_another_scope_is_a_warm_start(build, tmp_path):
    engd.solve(build(), adapt=False, max_iterations=45).save(tmp_path / "run.npz")
    saved, whole = engd.load(tmp_path / "run.npz"), engd.solve(build(), adapt=False, max_iterations=60)
    np.testing.assert_array_equal(engd.solve(build(), adapt=False, start=saved, max_iterations=15).theta, whole.theta)
    assert engd.solve(build(), start=saved, max_iterations=3).iterations == 3


def test_it_must_be_a_truth_value():
    with pytest.raises(TypeError, match="adapt must be True, False or None"):
        engd.solve(zoo.poisson(), adapt="no")
