"""Unknown coefficients and sources, and their error bands."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin

import engd_np as engd
from benchmarks.designs import coverage, hidden_conductivity
from engd_np import Box, Constant, Field, Parameter, Points, Problem, Residual

LINE, SPAN = Box(x=(0, 1)), Box(t=(0, 0.5))
X, T = (LINE * SPAN).coordinates
XS, GRID = np.linspace(0, 1, 60), np.linspace(0, 1, 101)
TEMPERATURE = np.log2(1 + XS) - XS
"""That of a rod whose conductivity is 1 + x."""


def noisy(values, share, seed=0):
    return values + share * values.std() * np.random.default_rng(seed).normal(size=len(values))


def rod(readings, *more, written=lambda k: k, load=1):
    u, k = Field(LINE, name="u"), Field(LINE, name="k")
    terms = Residual((written(k) * u.diff(X)).diff(X) + load, LINE), Residual(u, LINE.boundary)
    return Problem(*terms, Residual(u - readings, Points(x=XS)), *(term(k) for term in more)), written(k)


def assert_covers(solution, expression, truth, accuracy, **places):
    assert solution.success, solution.message
    assert solution.route == "sparse"
    errors, bands = abs(solution(expression - truth, **places)), solution.std(expression, **places)
    assert np.all(errors < 4 * bands)
    assert np.median(bands) < accuracy


@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
def test_a_conductivity_of_any_size_is_found(unit):
    problem, k = rod(noisy(TEMPERATURE, 0.01) / unit)
    assert_covers(engd.solve(problem), k / unit, 1 + X, 0.02, x=GRID)


@pytest.mark.parametrize("written", [exp, lambda k: 1 + k, lambda k: 1 / k, lambda k: k**2])
def test_it_is_found_in_other_words(written):
    problem, k = rod(noisy(TEMPERATURE, 0.01), written=written)
    assert_covers(engd.solve(problem), k, 1 + X, 0.02, x=GRID)


def test_exact_readings_give_many_digits():
    problem, k = rod(TEMPERATURE)
    solution = engd.solve(problem)
    assert solution.success and solution(k, x=GRID) == pytest.approx(1 + GRID, abs=1e-6)
    assert solution.error("u", x=0.5) < 1e-12 and np.isnan(solution.error(k, x=0.5))


def test_a_condition_on_it_holds():
    problem, k = rod(noisy(TEMPERATURE, 0.01), lambda k: Residual(k - 1 - X, LINE.boundary))
    solution = engd.solve(problem)
    assert_covers(solution, k, 1 + X, 0.02, x=GRID[1:-1])
    assert solution(k, x=[0, 1]) == pytest.approx([1, 2], abs=1e-5)
    assert solution.std(k, x=0) < 1e-5


def test_a_level_that_no_data_see_has_no_band():
    u, k = Field(LINE, name="u"), Field(LINE, name="k")
    readings = Residual(u - noisy(np.log2(1 + XS), 0.003), Points(x=XS))
    solution = engd.solve(Problem(Residual((k * u.diff(X)).diff(X), LINE), Residual(u - X, LINE.boundary), readings))
    assert np.isinf(solution.std(k, x=0.5)) and "don't determine 'k'" in solution.message
    assert_covers(solution, k / k.at(x=0.5), (1 + X) / 1.5, 0.03, x=GRID[::20])


def test_a_level_whose_mode_is_at_infinity_gets_a_band_to_match():
    hidden = hidden_conductivity(337)
    solution = engd.solve(hidden.problem)
    assert solution.success and solution.route == "sparse"
    assert coverage(solution, hidden)[0] == 1


@pytest.mark.parametrize("is_wave", [False, True])
def test_a_field_that_enters_as_its_square_leaves_zero(is_wave):
    if is_wave:
        u, c, (xs, ts) = Field(LINE * SPAN), Field(LINE), np.random.default_rng(0).uniform(0, (1, 0.5), (80, 2)).T
        terms = [Residual(u.diff(T, T) - c**2 * u.diff(X, X), LINE * SPAN), Residual(u, LINE.boundary * SPAN)]
        terms += [Residual(start, LINE * SPAN.face(t=0)) for start in (u - sin(pi * X), u.diff(T))]
        misfit = Residual(u - noisy(sin(pi * xs) * cos(1.5 * pi * ts), 0.01), Points(x=xs, t=ts))
    else:
        u, c = Field(LINE), Field(LINE)
        terms = [Residual(u.diff(X, X) - c**2 * u, LINE), Residual(u - exp(1.5 * X), LINE.boundary)]
        misfit = Residual(u - noisy(exp(1.5 * XS), 0.001), Points(x=XS))
    assert_covers(engd.solve(Problem(*terms, misfit)), c**2, 2.25, 0.1, x=GRID)


@pytest.mark.slow
def test_a_rate_of_infection_that_changes_in_time():
    season, days = Box(t=(0, 60)), np.linspace(1, 60, 60)
    healthy, ill, rate = Field(season), Field(season), Field(season)

    def epidemic(rate):
        new = rate * healthy * ill
        equations = Residual(healthy.diff(T) + new, season), Residual(ill.diff(T) - new + ill / 10, season)
        return *equations, Residual(healthy.at(t=0) - 1), Residual(ill.at(t=0) - 1e-3)

    truth = 0.3 + sin(T / 10) / 10
    readings = noisy(engd.solve(Problem(*epidemic(truth)))(ill, t=days), 0.01)
    solution = engd.solve(Problem(*epidemic(rate), Residual(ill - readings, Points(t=days))))
    assert_covers(solution, rate, truth, 0.01, t=days[10:35])


def source(readings, weight=None):
    u, f = Field(LINE), Field(LINE)
    misfit = Residual(u - readings, Points(x=XS), weight=weight)
    return Problem(Residual(u.diff(X, X) + f, LINE), Residual(u, LINE.boundary), misfit), f


@pytest.mark.parametrize("is_known", [False, True])
def test_two_standard_errors_cover_about_nineteen_points_in_twenty(is_known):
    """The sources are drawn from a prior of their own, which the fit isn't told."""
    shares = []
    for rng in map(np.random.default_rng, range(12)):
        waves, amplitudes = np.arange(1, 7) * pi, rng.normal(size=6) / np.arange(1, 7)
        readings = sin(XS[:, None] * waves) @ (amplitudes / waves**2) + rng.normal(0, 2e-4, len(XS))
        problem, f = source(readings, len(XS) / 2e-4**2 if is_known else None)
        solution = engd.solve(problem)
        errors = solution(f, x=GRID) - sin(GRID[:, None] * waves) @ amplitudes
        shares.append(np.mean(abs(errors) < 2 * solution.std(f, x=GRID)))
    assert 0.85 < np.mean(shares) < 0.99


def test_a_parameter_beside_a_field():
    u, f, loss = Field(LINE), Field(LINE), Parameter(1.0, positive=True)
    exact = sin(pi * XS) + XS
    problem = Problem(
        Residual(u.diff(X, X) + f, LINE),
        Residual(u.at(x=0)),
        Residual((u.diff(X) + loss * (u - 2)).at(x=1) + pi + 2),
        Residual(u - noisy(exact, 1e-3), Points(x=XS)),
    )
    solution = engd.solve(problem)
    assert_covers(solution, loss, 3, 0.1)
    assert_covers(solution, f, pi**2 * sin(pi * X), 0.3, x=GRID)


def test_an_unknown_start_of_an_evolution():
    u, first, (xs, ts) = Field(LINE * SPAN), Field(LINE), np.random.default_rng(0).uniform(0, (1, 0.5), (150, 2)).T
    problem = Problem(
        Residual(u.diff(T) - u.diff(X, X) / 10, LINE * SPAN),
        Residual(u.diff(X), LINE.boundary * SPAN),
        Residual(u - first, LINE * SPAN.face(t=0)),
        Residual(u - noisy(cos(2 * pi * xs) * exp(-0.4 * pi**2 * ts), 0.01), Points(x=xs, t=ts)),
    )
    assert_covers(engd.solve(problem), first, cos(2 * pi * X), 0.02, x=GRID)


def test_a_band_survives_its_file_and_a_lost_state(tmp_path, monkeypatch):
    problem, k = rod(noisy(TEMPERATURE, 0.01))
    solution = engd.solve(problem)
    solution.save(tmp_path / "fit.npz")
    bands = solution.std(k, x=GRID)
    assert engd.load(tmp_path / "fit.npz", problem).std(k, x=GRID) == pytest.approx(bands, rel=1e-9)
    monkeypatch.setattr("engd_np._io.schema.REVISION", -1)
    assert engd.load(tmp_path / "fit.npz", problem).std(k, x=GRID) == pytest.approx(bands, rel=0.05)


def test_the_derivative_of_a_fitted_field():
    load = Constant(1.0)
    problem, k = rod(noisy(TEMPERATURE, 0.01), load=load)
    solution = engd.solve(problem)
    assert solution.derivative(k, load, x=XS[::10]) == pytest.approx(solution(k, x=XS[::10]), rel=1e-2)


def test_without_conditions_of_their_own_the_fields_stay_on_networks():
    u, f = Field(LINE), Field(LINE)
    problem = Problem(Residual(u.diff(X) - f, LINE), Residual(u - noisy(sin(XS), 0.01), Points(x=XS)))
    assert engd.solve(problem, max_iterations=2).route == "dense"


@pytest.mark.slow
def test_random_conductivities_in_the_plane_lie_in_their_bands():
    shares = []
    for seed in range(200, 220):
        hidden = hidden_conductivity(seed)
        solution = engd.solve(hidden.problem)
        assert solution.success, (seed, solution.message)
        shares.append(coverage(solution, hidden)[0])
    assert 0.85 < np.mean(shares) < 0.99
