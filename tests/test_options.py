"""Every option and member, on every engine. Each gives the right result, or the refusal that the manual lists."""

import pickle
from functools import cache
from inspect import signature
from typing import NamedTuple

import engines
import matplotlib.pyplot as plt
import numpy as np
import pytest
from engines import ENGINES, RATE, RATE_ERROR
from ranks import on_ranks

import engd_np as engd
from engd_np import _deadline
from engd_np._api.session import Session

CHECKS = {}


def check(function):
    """Add a row to the table. Its further arguments are pytest's fixtures."""
    CHECKS[function.__name__] = function
    return function


class Tried(NamedTuple):
    """An engine, and its solution with no options."""

    engine: engines.Engine
    plain: engd.Solution

    def __call__(self, **options):
        return self.engine.call(**options)

    def assert_right(self, solution, accuracy=0.0):
        assert solution.success, solution.message
        assert self.engine.miss(solution) < max(accuracy, self.engine.accuracy)

    def assert_as_plain(self, solution):
        np.testing.assert_array_equal(solution.theta, self.plain.theta)
        assert (solution.status, solution.success) == (self.plain.status, True)

    def assert_whole(self, solution, folder):
        """It can be printed, saved and carried on."""
        assert solution.message in str(solution)
        solution.save(folder / "cut.npz")
        loaded = engd.load(folder / "cut.npz", self.engine.problem)
        np.testing.assert_array_equal(loaded.theta, solution.theta)
        if self.engine.can_resume:
            self.assert_right(self(start=loaded), accuracy=10 * self.engine.accuracy)


@cache
def tried(name):
    engine = ENGINES[name]()
    return Tried(engine, engine.call())


@check
def no_options(run):
    run.assert_right(run.plain)
    assert run.plain.route == run.engine.route
    assert run.plain.iterations > 1
    assert list(run.plain.history["iteration"]) == list(range(run.plain.iterations + 1))
    assert run.plain.message in str(run.plain)


@check
def tol_of_zero(run):
    run.assert_right(run(tol=0))


@check
def loose_tol(run):
    loose = run(tol=1e-6)
    run.assert_right(loose, accuracy=1e-3)
    assert loose.iterations <= run.plain.iterations


@check
def seed(run):
    first, second = run(seed=5), run(seed=5)
    run.assert_right(first)
    np.testing.assert_array_equal(first.theta, second.theta)


@check
def adapt_false(run):
    fixed = run(adapt=False, max_iterations=5)
    assert fixed.route == "dense"
    assert len(fixed.theta) == len(engd.objective(run.engine.problem).theta0)
    assert fixed.energy < fixed.history["energy"][0]


@check
def no_iterations(run, tmp_path):
    solution = run(max_iterations=0)
    assert (solution.status, solution.iterations, solution.success) == ("max_iterations", 0, False)
    run.assert_whole(solution, tmp_path)


@check
def max_iterations_and_start(run):
    begun = run(max_iterations=1)
    assert (begun.status, begun.iterations) == ("max_iterations", 1)
    resumed = run(start=begun)
    run.assert_as_plain(resumed)
    assert resumed.iterations == run.plain.iterations


@check
def start_at_the_solution(run):
    again = run(start=run.plain)
    run.assert_right(again)


@check
def start_at_a_guess(run):
    run.assert_right(run(start=run.engine.guess or {"u": 1}))


@check
def no_time(run, tmp_path):
    if (solution := run(max_time=0)) is not None:  # a search for modes has then found none
        assert (solution.status, solution.iterations, solution.success) == ("max_time", 0, False)
        run.assert_whole(solution, tmp_path)


@check
def ample_time(run):
    run.assert_as_plain(run(max_time=1000))


class Clock:
    """It stands in for the one that long work reads. From one reading on, it lets an event happen."""

    def __init__(self, monkeypatch):
        self.readings, self._moment, self._event = 0, np.inf, None
        monkeypatch.setattr(_deadline, "perf_counter", self._read)

    def _read(self):
        reading = self.readings
        self.readings += 1
        return self._event(is_first=reading == self._moment) if reading >= self._moment else 0.0

    def during(self, work, moment, event):
        self.readings, self._moment, self._event = 0, moment, event
        result = work()
        self._moment = np.inf
        return result

    def stages_of(self, work):
        """Return the readings at which the run begins, at which its verdict begins, and at which that ends."""
        marks = []

        def marked(method):
            def call(*arguments):
                marks.append(self.readings)
                result = method(*arguments)
                marks.append(self.readings)
                return result

            return call

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Session, "run", marked(Session.run))
            patch.setattr(Session, "judge", marked(Session.judge))
            self.during(work, np.inf, None)
        run_begins, _, verdict_begins, verdict_ends = marks
        return run_begins, verdict_begins, verdict_ends


def raising_once(error):
    def event(is_first):
        if is_first:
            raise error
        return 0.0

    return event


def spread_over(start, stop):
    assert start < stop
    return np.unique(np.linspace(start, stop - 1, 4).astype(int)).tolist()


@check
def time_runs_out_anywhere(run, monkeypatch, tmp_path):
    clock = Clock(monkeypatch)
    begins, judges, ends = clock.stages_of(run)
    for moment in spread_over(begins, judges) + spread_over(judges, ends):
        solution = clock.during(lambda: run(max_time=1000), moment, lambda is_first: 1e300)
        if solution is not None:
            assert not solution.success
            assert "max_time" in solution.message
            run.assert_whole(solution, tmp_path)


@check
def ctrl_c_anywhere(run, monkeypatch, tmp_path):
    clock = Clock(monkeypatch)
    begins, judges, ends = clock.stages_of(run)
    for moment in spread_over(begins, judges) + spread_over(judges, ends):
        solution = clock.during(run, moment, raising_once(KeyboardInterrupt()))
        if solution is not None:
            assert solution.status == "stopped"
            assert not solution.success or run.engine.miss(solution) < 1e-3
            run.assert_whole(solution, tmp_path)
    assert run.engine.miss(solution) < run.engine.accuracy


@check
def verdict_fails_anywhere(run, monkeypatch, tmp_path):
    clock = Clock(monkeypatch)
    _, judges, ends = clock.stages_of(run)
    for moment in spread_over(judges, ends):
        solution = clock.during(run, moment, raising_once(ZeroDivisionError("a slip")))
        assert (solution.status, solution.success) == (run.plain.status, False)
        assert "no verdict: it failed with ZeroDivisionError: a slip" in solution.message
        assert run.engine.miss(solution) < run.engine.accuracy
    run.assert_whole(solution, tmp_path)


@check
def callback_sees_each_iteration(run):
    states = []
    run.assert_as_plain(run(callback=states.append))
    assert [state.iteration for state in states] == list(range(1, run.plain.iterations + 1))
    assert [state.energy for state in states] == list(run.plain.history["energy"][1:])
    assert run.engine.miss(states[-1]) < run.engine.accuracy


@check
def callback_stops(run, tmp_path):
    solution = run(callback=lambda state: True)
    assert (solution.status, solution.iterations) == ("stopped", 1)
    run.assert_whole(solution, tmp_path)


@check
def progress(run, capsys):
    run.assert_as_plain(run(progress=True))
    assert capsys.readouterr().err
    run(progress=False)
    assert not capsys.readouterr().err


@check
def checkpoint(run, tmp_path):
    def crash(state):
        raise InterruptedError

    path = tmp_path / "run.npz"
    with pytest.raises(InterruptedError):
        run(checkpoint=path, callback=crash)
    assert engd.load(path).iterations == 1
    run.assert_as_plain(run(start=engd.load(path), checkpoint=path))
    run.assert_as_plain(engd.load(path))


@check
def save_and_load(run, tmp_path):
    run.plain.save(tmp_path / "run.npz")
    loaded = engd.load(tmp_path / "run.npz", run.engine.problem)
    assert (str(loaded), run.engine.read(loaded)) == (str(run.plain), run.engine.read(run.plain))


@check
def load_without_the_problem(run, tmp_path):
    run.plain.save(tmp_path / "run.npz")
    assert run.engine.read(engd.load(tmp_path / "run.npz")) == run.engine.read(run.plain)


@check
def pickling(run):
    returned = pickle.loads(pickle.dumps(run.plain))
    assert (str(returned), run.engine.read(returned)) == (str(run.plain), run.engine.read(run.plain))


@check
def backend(run, cupy):
    solution = run(backend="cupy")
    run.assert_right(solution)
    assert type(solution.theta) is np.ndarray


@check
def comm(run, request, tmp_path):
    name = request.node.callspec.params["name"]
    if name in {build.__name__ for build in engines.SOLVES}:
        on_ranks(2, "engine", tmp_path, name)
    else:
        run(comm=None)


@check
def error(run):
    if not run.engine.problem:
        assert np.isnan(run.plain.error())
        return
    assert run.plain.error() < 100 * run.engine.accuracy
    rough = run(tol=1e-4)
    if not run.engine.has_sharp_error:
        assert run.plain.error() <= rough.error() < 1e-4
        return
    estimate, truth = rough.error("u", **run.engine.place), abs(run.engine.read(rough) - run.engine.answer)
    assert estimate == pytest.approx(truth, rel=0.5, abs=1e-12)


@check
def std(run):
    if not run.engine.problem:
        assert run.plain.std(0) == pytest.approx(RATE_ERROR, rel=1e-6)
        return
    if "k" in run.engine.problem._labels:  # its readings are exact
        assert 0 < run.plain.std("u", **run.engine.place) < run.engine.accuracy
        return
    assert run.plain.std("u", **run.engine.place) == pytest.approx(RATE_ERROR * np.exp(-RATE / 2) / 2, rel=1e-4)
    assert run.plain.std("rate") == pytest.approx(RATE_ERROR, rel=1e-4)


@check
def plot(run):
    (_, at), *fixed = (run.engine.place or {"x": 0}).items()
    curve = run.plain.plot("u", **dict(fixed)).lines[0].get_data()
    assert np.interp(at, *curve) == pytest.approx(run.engine.answer, rel=1e-3)


@check
def plot_history(run):
    assert len(run.plain.plot_history().lines[0].get_xdata()) == run.plain.iterations + 1


def refusals(builds, options, kind, words):
    return {(build.__name__, option.__name__): (kind, words) for build in builds for option in options}


NO_FITS = [
    build
    for build in (*engines.SOLVES, engines.eigenmodes)
    if build not in (*engines.FITS, engines.unknown_coefficient)
]
RESUMING = [no_iterations, max_iterations_and_start, start_at_the_solution, start_at_a_guess, checkpoint]
REFUSALS = {
    **refusals([engines.eigenmodes], [*RESUMING, adapt_false, comm], TypeError, "unexpected keyword argument"),
    **refusals(engines.FUNCTIONS, [seed, adapt_false, comm], TypeError, "unexpected keyword argument"),
    **refusals(engines.FUNCTIONS, [start_at_a_guess], ValueError, "start must be a solution"),
    **refusals(engines.FUNCTIONS, [plot], ValueError, "has no fields or parameters"),
    **refusals(NO_FITS, [std], ValueError, "std needs a finished fit to data"),
    **refusals([engines.minimize], [std], ValueError, "std needs a finished fit to data"),
    **refusals([engines.own_function], [load_without_the_problem], ValueError, "use load\\(path, problem\\)"),
}
"""Those of "Where the options hold", in docs/solving.md."""


def rows():
    for option in CHECKS:
        if option == "backend":
            yield pytest.param(option, "stand-in", id="backend-stand-in")
            yield pytest.param(option, "gpu", id="backend-gpu", marks=pytest.mark.gpu)
        else:
            yield pytest.param(option, "stand-in", id=option, marks=[pytest.mark.slow] if option == "comm" else [])


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize(("option", "cupy"), list(rows()), indirect=["cupy"])
def test_option(option, cupy, name, request):
    function = CHECKS[option]
    _, *fixtures = signature(function).parameters
    arguments = [tried(name), *map(request.getfixturevalue, fixtures)]
    if (name, option) in REFUSALS:
        kind, words = REFUSALS[name, option]
        with pytest.raises(kind, match=words):
            function(*arguments)
    else:
        function(*arguments)
    plt.close("all")
