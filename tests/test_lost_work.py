"""Whatever goes wrong late in a solve, its work is kept; and `max_time` holds inside a long iteration."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import zoo

import engd_np as engd
from engd_np import _deadline
from engd_np._adaptivity.driver import Driver
from engd_np._api import session
from engd_np._backend import HOST, base
from engd_np._cells.correction import Correction
from engd_np._evidence.comparison import Comparison
from engd_np._functions import engine as function_engine
from engd_np._sparse.multifrontal import _Elimination
from engd_np._steady.estimate import Outcome
from engd_np.suite import problems

ROSENBROCK = problems["rosenbrock"].problem
SOLVERS = {
    "solve": (lambda **options: engd.solve(zoo.poisson(), max_iterations=6, **options), (Driver, "result")),
    "least_squares": (lambda **options: engd.least_squares(*ROSENBROCK, **options), (function_engine, "stationarity")),
}


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize("error", [KeyboardInterrupt(), MemoryError("no room")], ids=repr)
def test_a_verdict_that_fails_keeps_the_solution(name, error, monkeypatch, tmp_path):
    run, verdict = SOLVERS[name]
    whole = run()
    monkeypatch.setattr(*verdict, raising(error))
    solution = run(checkpoint=tmp_path / "run.npz")
    assert (solution.status, solution.success) == (whole.status if str(error) else "stopped", False)
    assert "no verdict" in solution.message
    assert list(solution.theta) == list(engd.load(tmp_path / "run.npz").theta) == list(whole.theta)


@pytest.mark.parametrize("name", SOLVERS)
def test_a_checkpoint_that_cannot_be_written_only_warns(name, monkeypatch, tmp_path):
    run, folder = SOLVERS[name][0], tmp_path / "removed"
    folder.mkdir()
    monkeypatch.setattr(session, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.warns(UserWarning, match="checkpoint was not written"):
        solution = run(checkpoint=folder / "run.npz", callback=lambda _: shutil.rmtree(folder, ignore_errors=True))
    assert list(solution.theta) == list(run().theta)


def test_ctrl_c_in_the_last_save_keeps_the_solution(monkeypatch, tmp_path):
    monkeypatch.setattr(session, "write", raising(KeyboardInterrupt()))
    with pytest.warns(UserWarning, match="interrupted"):
        assert engd.solve(zoo.poisson(), max_iterations=0, checkpoint=tmp_path / "run.npz").iterations == 0


def test_a_refinement_that_cannot_fit_ends_the_run(monkeypatch):
    u = engd.Field(zoo.line, activation="tanh")
    problem = engd.Problem(engd.Residual(u.diff(zoo.x) - np.cos(150 * zoo.x), zoo.line), engd.Residual(u.at(x=0)))
    monkeypatch.setattr(base, "_SURELY_FITS", 0)
    monkeypatch.setattr(HOST, "free_memory", lambda: 2**20)
    with pytest.warns(UserWarning, match="ends early: a step with .* needs"):
        solution = engd.solve(problem)
    assert (solution.status, len(solution.theta)) == ("stalled", 61)
    assert solution.energy < solution.history["energy"][0]


@pytest.fixture
def slow_batches(monkeypatch):
    """To the deadline, each batch of points takes a hundred seconds."""
    clock = itertools.count(step=100)
    monkeypatch.setattr(_deadline, "perf_counter", lambda: session.perf_counter() + next(clock))


def test_max_time_abandons_a_sparse_factorisation(monkeypatch):
    leaf, calls = _Elimination._leaves, []

    def slow_leaf(*args):
        calls.append(monkeypatch.setattr(_deadline, "perf_counter", lambda: np.inf))
        return leaf(*args)

    monkeypatch.setattr(_Elimination, "_leaves", slow_leaf)
    solution = engd.solve(problems["many-waves"].problem, max_time=60)
    assert (solution.status, solution.iterations, len(calls)) == ("max_time", 0, 1)


def test_max_time_abandons_a_long_iteration_and_a_resumed_run_still_moves(slow_batches):
    whole = engd.solve(zoo.poisson(), max_iterations=2)
    solution = engd.solve(zoo.poisson(), max_time=60)
    assert (solution.status, solution.iterations, solution.success) == ("max_time", 0, False)
    assert "no verdict: max_time" in solution.message
    for iterations in (1, 2):
        solution = engd.solve(zoo.poisson(), start=solution, max_time=60, callback=lambda state: state("u", x=0, y=0))
        assert (solution.status, solution.iterations) == ("max_time", iterations)
    np.testing.assert_array_equal(solution.theta, whole.theta)


def test_a_missing_wall_is_named_though_max_time_leaves_no_room_for_an_estimate(monkeypatch):
    """Its residuals alone would pass, though a wall has no condition."""
    square = engd.Box(x=(0, 1), y=(0, 1))
    u = engd.Field(square)
    walls = engd.Residual(u, square.boundary - square.face(x=1))
    problem = engd.Problem(engd.Residual(engd.laplacian(u, zoo.x, zoo.y), square), walls)
    monkeypatch.setattr(Outcome, "_by_better_solution", raising(_deadline.Overdue()))
    solution = engd.solve(problem, max_time=60, max_iterations=3)
    assert not solution.success
    assert "no condition holds on the boundary near x = 1" in solution.message
    assert "rms residual" in str(solution)


@pytest.mark.parametrize("stage", [(Comparison, "evidence"), (Comparison, "is_zero")])
def test_an_estimate_that_max_time_cuts_short_is_no_success_and_waits_until_it_is_asked_for(monkeypatch, stage):
    problem = problems["poisson-2d"].problem
    in_time = engd.solve(problem, max_iterations=30)
    monkeypatch.setattr(*stage, raising(_deadline.Overdue()))
    late = engd.solve(problem, max_iterations=30, max_time=60)
    monkeypatch.undo()
    assert late.error() == pytest.approx(in_time.error())
    assert (in_time.success, late.success) == (True, False)
    assert "max_time left no room" in late.message


def test_an_estimate_that_fails_when_it_is_asked_for_loses_nothing(monkeypatch, tmp_path):
    solution = problems["liouville"].solve(engd.ENGD())
    monkeypatch.setattr(Correction, "evidence", raising(ZeroDivisionError("a slip")))
    with pytest.warns(UserWarning, match="no error estimate, as it failed with ZeroDivisionError: a slip"):
        solution.save(tmp_path / "run.npz")
    assert np.isnan(solution.error())
    np.testing.assert_array_equal(engd.load(tmp_path / "run.npz").theta, solution.theta)


def test_a_save_waits_for_a_reader_that_has_the_file_open(monkeypatch, tmp_path):
    """Windows refuses to replace such a file."""
    replace, refusals = Path.replace, [PermissionError("in use")] * 3

    def replace_unless_in_use(draft, target):
        if refusals:
            raise refusals.pop()
        replace(draft, target)

    monkeypatch.setattr(Path, "replace", replace_unless_in_use)
    engd.solve(zoo.poisson(), max_iterations=1, checkpoint=tmp_path / "run.npz")
    assert engd.load(tmp_path / "run.npz").iterations == 1
    assert not refusals
