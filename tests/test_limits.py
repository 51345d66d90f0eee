"""Options at their limits: budgets, functions that change after a solve, single precision, bounds, names, threads."""

import os
import pickle
import subprocess
import sys
import threading
import warnings
from math import ceil

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.interpolate
import scipy.optimize
from threadpoolctl import threadpool_info, threadpool_limits
from zoo import assert_close, line, x

import engd_np as engd
from engd_np import Box, Field, Parameter, Points, Problem, Residual, _deadline
from engd_np._assembly.scaling import Probe
from engd_np._assembly.statement import Statement
from engd_np._backend import HOST, host

TIMES = np.linspace(0, 10, 30)
NOISE = 0.01 * np.cos(40 * TIMES)


def string_under(load, **options):
    u = Field(line, name="u", **options)
    return Problem(Residual(u.diff(x, x) + load, line), Residual(u, line.boundary))


def test_an_estimate_is_of_the_known_function_that_was_solved():
    runs = []
    for k in (1, 2, 3):
        runs.append(engd.solve(string_under(engd.known(lambda at: k * np.sin(at), x))))  # noqa: B023
    assert all(run.error() < 1e-14 for run in runs)


def test_an_estimate_is_of_the_spline_that_was_solved():
    spline = scipy.interpolate.CubicSpline([0, 0.5, 1], [1, 2, 1])
    solution = engd.solve(string_under(engd.known(spline, x)))
    spline.c *= 2
    assert solution.error() < 1e-14


def test_the_rule_of_an_integral_follows_a_function_that_changes_from_call_to_call():
    places = []
    peak = engd.known(lambda at: np.exp(-(((at - places[-1]) / 2e-3) ** 2)) / 2e-3 / np.sqrt(np.pi), x)
    centre, level = engd.integral(x * peak, line), engd.Parameter(0.0)
    for place in (0.3, 0.6):
        places.append(place)
        solution = engd.solve(engd.Problem(engd.Residual(level - centre)))
        assert solution(level) == pytest.approx(place, rel=1e-10)
    places.append(0.8)
    assert solution(engd.integral(centre * x, line)) == pytest.approx(0.4, rel=1e-10)


def test_the_waiting_estimate_of_a_failure_is_withheld_once_its_function_has_changed(tmp_path):
    factor = [1.0]
    problem = string_under(engd.known(lambda at: factor[0] * np.sin(9 * at), x), hidden=(2,))
    asked_in_time, asked_late = (engd.solve(problem, engd.GD(), max_iterations=1) for _ in range(2))
    assert asked_in_time.error() > 0.1
    factor[0] = 2.0
    with pytest.warns(UserWarning, match="gives other values than it did"):
        asked_late.save(tmp_path / "run.npz")
    assert np.isnan(asked_late.error())
    np.testing.assert_array_equal(engd.load(tmp_path / "run.npz").theta, asked_in_time.theta)


@pytest.mark.parametrize("is_in_time", [False, True])
def test_a_band_is_of_the_known_function_that_was_fitted(is_in_time):
    factor, xs = [1.0], TIMES / 10
    u, rate = Field(line), Parameter(1)
    law = Residual(u.diff(x) + rate * engd.known(lambda at: factor[0] + at, x) * u, line)
    readings = Residual(u - np.exp(-xs - xs**2 / 2) - NOISE, Points(x=xs))
    starts = [Residual(u.at(x=0) - 1)] if is_in_time else []
    problem = Problem(law, readings, *starts)
    expected, fit = engd.solve(problem).std(u, x=0.5), engd.solve(problem)
    factor[0] = 50.0
    assert fit.std(u, x=0.5) == expected


@pytest.mark.parametrize("jac", [None, "3-point"])
def test_standard_errors_are_of_the_data_that_were_fitted(jac):
    fits = []
    for size in (1, 10):
        data = 2 * TIMES + size * NOISE
        fits.append(engd.least_squares(lambda p: p[0] * TIMES - data, [1.0], jac=jac))  # noqa: B023
    left = NOISE - TIMES * (TIMES @ NOISE) / (TIMES @ TIMES)
    expected = np.sqrt(left @ left / (len(TIMES) - 1) / (TIMES @ TIMES))
    assert [fit.std(0) for fit in fits] == pytest.approx([expected, 10 * expected], rel=1e-7)


def test_a_large_models_standard_errors_are_refused_once_its_data_have_changed():
    data, start = np.sin(TIMES), np.random.default_rng(0).normal(size=(3, 200))
    fit = engd.least_squares(lambda p: anp.tanh(TIMES[:, None] * p[0] + p[1]) @ p[2] - data, start, max_iterations=3)
    data += 1
    with pytest.raises(ValueError, match="gives other values than it did"):
        fit.std(0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).theta, fit.theta)


SINGLE = TIMES.astype(np.float32)
DECAY = 100 * np.exp(-0.3 * TIMES)
NOISY_RESIDUALS = {
    "single throughout": lambda p: float(p[0]) * np.exp(-float(p[1]) * SINGLE) - DECAY.astype(np.float32),
    "single, then double data": lambda p: float(p[0]) * np.exp(-float(p[1]) * SINGLE) - DECAY,
    "single in one parameter": lambda p: p[0] * np.exp(-float(p[1]) * SINGLE).astype(float) - DECAY,
    "printed to six places": lambda p: np.round(p[0] * np.exp(-p[1] * TIMES), 6) - DECAY,
}


@pytest.mark.parametrize("start", [[90, 0.5], [0, 1]])
@pytest.mark.parametrize("jac", ["2-point", "3-point"])
@pytest.mark.parametrize("name", NOISY_RESIDUALS)
def test_difference_quotients_suit_the_residuals_precision(name, jac, start):
    fit = engd.least_squares(NOISY_RESIDUALS[name], start, jac=jac)
    assert fit.success
    assert fit.x == pytest.approx([100, 0.3], rel=1e-6)


def test_a_narrow_peak_is_not_taken_for_noise():
    at = 1 + np.linspace(-1e-4, 1e-4, 41)

    def peak(p):
        return p[0] / (1 + ((at - p[1]) / 2e-5) ** 2)

    data = peak([3, 1]) + 0.01 * np.cos(np.arange(41))
    exact, by_quotients = (
        engd.least_squares(lambda p: peak(p) - data, [2, 1 + 1e-5], jac=j) for j in (None, "2-point")
    )
    assert by_quotients.std(1) == pytest.approx(exact.std(1), rel=1e-3)


def nearest_to_three(start, bounds):
    return engd.minimize(lambda rho: anp.sum((rho - 3) ** 2), lambda p: p, start, bounds=bounds).x


def test_bounds_that_can_be_read_in_two_ways_are_refused():
    with pytest.raises(ValueError, match=r"Bounds\(\[0.0, 5.0\], \[1.0, 6.0\]\).*Bounds\(\[0.0, 1.0\], \[5.0, 6.0\]\)"):
        nearest_to_three([0.5, 5.5], ([0, 1], [5, 6]))
    assert nearest_to_three([0.5, 5.5], scipy.optimize.Bounds([0, 1], [5, 6])) == pytest.approx([3, 3])
    assert nearest_to_three([0.5, 5.5], scipy.optimize.Bounds([0, 5], [1, 6])) == pytest.approx([1, 5])
    assert nearest_to_three([2, 2], ([0, 1], [5, 6])) == pytest.approx([3, 3])
    assert nearest_to_three([0.5, 1.5], ([0, 1], [1, 2])) == pytest.approx([1, 2])


def decay_with_a_fixed_size(engine):
    """Return the standard errors of the size, of the rate and of twice the size."""
    data = 2 * np.exp(-0.3 * TIMES) + NOISE
    if engine == "function":
        fit = engd.least_squares(lambda p: p[0] * anp.exp(-p[1] * TIMES) - data, [2, 1], bounds=([2, 0], [2, 9]))
        return fit.x[1], fit.std(0), fit.std(1), 2 * fit.std(0)
    span, size, rate = Box(x=(0, 10)), Parameter(2, bounds=(2, 2)), Parameter(1)
    u = Field(span, hidden=(12,) if engine == "network" else None)
    start = Residual(u.at(x=0) - size if engine == "windows" else u.at(x=1) - size * np.exp(-rate))
    fit = engd.solve(Problem(Residual(u.diff(x) + rate * u, span), start, Residual(u - data, Points(x=TIMES))))
    assert fit.route == {"windows": "windows", "cells": "sparse", "network": "dense"}[engine]
    return fit(rate), fit.std(size), fit.std(rate), fit.std(2 * size)


@pytest.mark.parametrize("engine", ["function", "cells", "network", "windows"])
def test_a_parameter_that_its_bounds_fix_is_a_constant_to_std(engine):
    rate, *errors = decay_with_a_fixed_size(engine)
    left, slope = 2 * np.exp(-rate * TIMES) - 2 * np.exp(-0.3 * TIMES) - NOISE, 2 * TIMES * np.exp(-rate * TIMES)
    expected = np.sqrt(left @ left / (len(TIMES) - 1) / (slope @ slope))
    assert errors == pytest.approx([0, expected, 0], rel=1e-4, abs=0)


def test_a_closed_pipe_ends_the_command_in_silence():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "engd_np", "list"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_name_that_promises_another_format_is_refused(tmp_path):
    solution = engd.solve(problem := string_under(1))
    for write in (solution.save, lambda path: engd.solve(problem, checkpoint=path, callback=pytest.fail)):
        with pytest.raises(ValueError, match=r"no reader of \.VTU files could open; name it .*a\.npz"):
            write(tmp_path / "a.VTU")
    assert not list(tmp_path.iterdir())
    for name in ("run", "run.ckpt", "run-0.5"):
        solution.save(tmp_path / name)
        np.testing.assert_array_equal(engd.load(tmp_path / name).theta, solution.theta)


@pytest.mark.parametrize("meeting", ["in the residual", "in the callback"])
def test_solves_that_overlap_in_threads_leave_blas_and_the_warning_filters_alone(meeting):
    """The first to begin is the first to end, which is the order that nested contexts can't undo."""
    first_is_inside, second_is_inside, first_is_done = (threading.Event() for _ in range(3))

    def run(is_inside, goes_on):
        def pause(place):
            if place == meeting:
                is_inside.set()
                assert goes_on.wait(30)

        def residual(p):
            pause("in the residual")
            return p**2 - 2

        return engd.least_squares(residual, [1.0], callback=lambda _: pause("in the callback"))

    def first():
        run(first_is_inside, second_is_inside)
        first_is_done.set()

    with threadpool_limits(2, "blas"):
        before, thread = (threadpool_info(), list(warnings.filters)), threading.Thread(target=first)
        thread.start()
        assert first_is_inside.wait(30)
        assert run(second_is_inside, first_is_done).x == pytest.approx([2**0.5])
        thread.join()
        assert (threadpool_info(), warnings.filters) == before


def test_a_modes_sign_depends_on_no_seed():
    u, level = Field(line), Parameter(0)
    problem = Problem(Residual(u.diff(x, x) + level * u, line), Residual(u, line.boundary))
    for seed in range(4):
        modes = engd.eigenmodes(problem, level, 6, seed=seed)
        assert [mode(u, x=0.05) for mode in modes] == pytest.approx(2**0.5 * np.sin(0.05 * np.pi * np.arange(1, 7)))


def test_a_problem_without_eigenvalues_says_so():
    u, level = Field(line), Parameter(0)
    problem = Problem(Residual(u.diff(x, x), line), Residual(u.at(x=0)), Residual(u.at(x=1) - level * u.at(x=0)))
    with pytest.raises(ValueError, match="only 0 modes can be found"):
        engd.eigenmodes(problem, level, 1)


@pytest.mark.parametrize("shape", [(300, 700), (300, 200), (130, 129)])
def test_factorisations_in_strips_are_right_and_look_at_the_deadline(shape, monkeypatch):
    monkeypatch.setattr(host, "_FLOPS_BETWEEN_CHECKS", 0)
    vectors, checks = np.random.default_rng(0).normal(size=shape), []
    monkeypatch.setattr(_deadline, "perf_counter", lambda: checks.append(None) or 0)
    upper, absorbed = HOST.triangle(vectors), HOST.absorb(np.zeros((shape[0],) * 2, order="F"), vectors)
    for found in (upper.T @ upper, absorbed.T @ absorbed, HOST.symmetric(HOST.gram(vectors))):
        assert_close(found, vectors @ vectors.T, 1e-13)
    assert not np.tril(upper, -1).any()
    assert len(checks) == 2 * ceil(shape[1] / 128) + ceil(min(shape) / 128)


def test_the_sizes_of_fields_are_not_sought_beyond_the_deadline():
    probe = Probe(Statement(string_under(1)), HOST)
    probe.sizes({})
    with pytest.raises(_deadline.Overdue), _deadline.deadline(0):
        probe.sizes({})


def test_starts_that_are_given_outright_may_stand_beside_coupled_ones():
    span = Box(t=(0, 1))
    a, b, c = fields = [Field(span) for _ in range(3)]
    starts = [Residual(e.at(t=0)) for e in (a + b - 3, 4 * c**2 - 1, a - b - 1)]
    solution = engd.solve(Problem(*(Residual(own.diff(*span.coordinates) + own, span) for own in fields), *starts))
    assert solution.route == "windows"
    assert [solution(own, t=1) for own in fields] == pytest.approx(np.array([2, 1, 0.5]) / np.e, rel=1e-13)
