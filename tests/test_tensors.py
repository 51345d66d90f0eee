"""Tensors and complex numbers, against NumPy's arithmetic and against the same problems in real scalars."""

import pickle
from itertools import count

import numpy as np
import pandas as pd
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from zoo import assert_close, central_difference, line, square, x, y

import engd_np as engd
from benchmarks.pairs import PAIRS, XS, YS, navier_stokes, t, time, waves
from engd_np import Energy, Field, Parameter, Points, Problem, Residual, _deadline, div, grad, laplacian, tensor


@pytest.fixture(scope="module")
def value():
    solution = engd.solve(Problem(Residual(Parameter(1) - 1)))
    return lambda e, **at: solution(e, Points(x=XS, y=YS)) if not at else solution(e, **at)


@given(st.integers(0, 10**6))
def test_algebra_is_numpys(value, seed):
    a, b, c = np.random.default_rng(seed).normal(size=(3, 2, 3))
    matrix, vector = tensor(a) * x + 1j * tensor(b) * y, tensor(c[0]) + tensor([x, y, x * y])
    m, v = a * XS[:, None, None] + 1j * b * YS[:, None, None], c[0] + np.transpose([XS, YS, XS * YS])
    first, second = matrix
    for e, expected in (
        (matrix @ vector, np.einsum("nij,nj->ni", m, v)),
        (vector @ matrix.T.conj(), np.einsum("nij,nj->ni", m.conj(), v)),
        ((matrix.T @ matrix).trace(), (m * m).sum(axis=(1, 2))),
        (first / (2 - second) - matrix[1, ::-1].imag, m[:, 0] / (2 - m[:, 1]) - m[:, 1, ::-1].imag),
        (vector[:, None] * vector[None] + abs(matrix[0, 0]), v[:, :, None] * v[:, None] + abs(m[:, :1, :1])),
        (np.where(x < 0.5, np.exp(vector), -vector), np.where(XS[:, None] < 0.5, np.exp(v), -v)),
    ):
        assert value(e).shape == expected.shape and value(e).dtype == expected.dtype
        assert_close(value(e), expected, 1e-13)


COMPLEX = "exp log log10 sqrt square reciprocal sin cos tan sinh cosh tanh conjugate absolute real imag angle negative"
FUNCTIONS = [getattr(np, name) for name in COMPLEX.split()] + [
    lambda z: z**5,
    lambda z: z**-2,
    lambda z: z**1.7,
    lambda z: 2**z * z ** (1 - 2j),
    lambda z: abs(z) ** 4 + abs(z) ** 3,
    lambda z: (1 + 2j) / z - z * z.conj(),
    lambda z: scipy.special.hankel1(1, 3 * abs(z)) - 2 * scipy.special.hankel2(0, abs(z)),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_complex_functions_and_their_derivatives(function, value):
    def z(x, y):
        return (x - 0.6) * (1 + 0.3j) + 1j * y - 1j

    assert_close(value(function(z(x, y))), function(z(XS, YS)), 1e-14)
    expected = central_difference(lambda shift: function(z(XS + shift[0], YS)), np.zeros(1), 2e-5)[:, 0]
    assert_close(value(function(z(x, y)).diff(x)), expected, 1e-9)


def test_other_ufuncs_take_given_complex_values(value):
    assert_close(value(scipy.special.jv(2, x + 1j * y)), scipy.special.jv(2, XS + 1j * YS), 1e-15)
    assert isinstance(value(1j * x * y, x=1, y=2), complex)


def test_vector_calculus(value):
    field = tensor([x**2 * y, np.sin(x) * y**3])
    jacobian = [[2 * XS * YS, XS**2], [np.cos(XS) * YS**3, 3 * np.sin(XS) * YS**2]]
    assert_close(value(grad(field, x, y)), np.transpose(jacobian, (2, 0, 1)), 1e-15)
    assert_close(value(div(grad(field, x, y), x, y)), value(laplacian(field, x, y)), 1e-15)
    assert_close(value(div(grad(field, x, y).T, x, y)), value(grad(div(field, x, y), x, y)), 1e-15)
    assert_close(value(tensor([x, y]).at(x=y).diff(y) * x), np.transpose([XS, XS]), 1e-15)
    flux = engd.integral(grad(field, x, y) @ engd.normal(square.boundary), square.boundary)
    assert_close(value(flux), value(engd.integral(laplacian(field, x, y), square)), 1e-13)


@pytest.mark.parametrize("name", PAIRS)
def test_the_answer_and_the_work_are_those_of_the_scalar_form(name, monkeypatch):
    """Work is counted here, by the looks at the clock. `benchmarks/scripts/language.py` times it."""
    *builds, places = PAIRS[name]
    found, work = [], []
    for build in builds:
        problem, unknown, error = build()
        looks = count()
        monkeypatch.setattr(_deadline, "perf_counter", lambda looks=looks: 0 * next(looks))
        solution = engd.solve(problem)
        spent = next(looks)
        assert solution.success and abs(solution(error, **places)).max() < 1e-11
        found.append(solution(unknown, **places))
        work.append((spent, solution.iterations, len(solution.theta)))
    assert_close(*found, 1e-12)
    assert (np.divide(*work) <= 1.3).all()


@pytest.mark.parametrize(("build", "tolerance"), [(waves, 1e-8), (navier_stokes, 5e-3)])
def test_networks(build, tolerance):
    problem, _, error = build(hidden=(12,))
    solution = engd.solve(problem, max_iterations=60)
    places = {name: at for name, at in (("x", XS / 2), ("y", YS / 6)) if build is navier_stokes or name == "x"}
    assert "network" in solution._record.report[-1] and abs(solution(error, **places)).max() < tolerance


def test_a_term_has_one_weight_and_the_energy_of_its_norm():
    u = Field(line, shape=(2,), dtype=complex, hidden=(3,))
    e = tensor([1e3 * u[0].diff(x), 1j * u[1] - x])
    solution = engd.solve(Problem(pde=Residual(e, line, points=Points(x=XS))), max_iterations=0)
    assert list(solution.weights) == ["pde"]
    assert solution.energy == pytest.approx(
        solution.weights["pde"] * (abs(solution(e, x=XS)) ** 2).sum() / 6, rel=1e-13
    )


def test_a_part_that_is_only_rounding_is_not_magnified():
    """The imaginary part of the condition is 1e-16·u, which by itself would ask for u = 0."""
    u = Field(line)
    problem = Problem(Residual(u.diff(x, x) + u, line), Residual(np.exp(1j * np.pi) * u + 1, line.boundary))
    solution = engd.solve(problem)
    assert solution.success and solution(u, x=0.5) == pytest.approx(1 / np.cos(0.5), rel=1e-13)


def test_a_component_that_vanishes_costs_no_accuracy():
    u = Field(line, dtype=complex)
    end = (u.diff(x) - 1j * u).at(x=1) + 1e-9 * (3 * np.sin(3) + 1j * np.cos(3))
    solution = engd.solve(Problem(Residual(u.diff(x, x) + 9 * u, line), Residual(u.at(x=0) - 1e-9), Residual(end)))
    assert solution.success and solution.error() < 1e-13
    assert_close(solution(u, x=XS), 1e-9 * np.cos(3 * XS), 1e-13)


def test_a_wave_packet_in_time():
    u, span = Field(line * time, dtype=complex), line * time
    exact = np.sin(np.pi * x) * np.exp(-0.1j * np.pi**2 * t) + 0.5j * np.sin(2 * np.pi * x) * np.exp(
        -0.4j * np.pi**2 * t
    )
    terms = Residual(u, line.boundary * time), Residual(u - exact, line * time.face(t=0))
    solution = engd.solve(Problem(Residual(1j * u.diff(t) + 0.1 * u.diff(x, x), span), *terms))
    assert "window" in solution._record.report[-1] and abs(solution(u - exact, x=XS, t=1)).max() < 1e-10


def test_an_energy_of_complex_fields_is_real():
    u = Field(line, dtype=complex)
    density = grad(u, x) @ grad(u, x).conj() + abs(u) ** 2
    solution = engd.solve(Problem(Energy(density, line), Residual(u - np.exp(1j * x), line.boundary)))
    assert_close(solution(u, x=XS), (np.sinh(1 - XS) + np.exp(1j) * np.sinh(XS)) / np.sinh(1), 1e-13)


@pytest.mark.parametrize("convert", [np.array, list, pd.Series, np.ma.array])
def test_a_complex_fit_is_complex_least_squares(convert):
    xs, rng = np.linspace(0, 1, 40), np.random.default_rng(0)
    basis = np.exp(3j * xs)
    data = (2 - 1j) * basis + [1, 1j] @ rng.normal(0, 0.01, (2, 40))
    c = Parameter(1j, name="c")
    solution = engd.solve(Problem(Residual(convert(data) - c * np.exp(3j * x), Points(x=xs))))
    assert solution(c) == solution("c") == pytest.approx(basis.conj() @ data / 40, rel=1e-13)
    assert solution.std(c) == pytest.approx(np.hypot(solution.std(c.real), solution.std(c.imag)))
    assert solution.std(c) == pytest.approx(0.01 * np.sqrt(2 / 40), rel=0.3)


def test_data_for_a_tensor_have_its_axes_last():
    a, b = Parameter(0), Parameter(0)
    model, points, data = tensor([a * x, b + x]), Points(x=XS), np.transpose([2 * XS, 3 + XS])
    for misfit in (model - data, pd.DataFrame(data) - model, model - tensor([data[:, 0], pd.Series(data[:, 1])])):
        assert_close(engd.solve(Problem(Residual(misfit, points)))(model, points), data, 1e-13)


@pytest.mark.parametrize("hidden", [None, (4,)])
def test_saving_loading_pickling_and_guesses(hidden, tmp_path, brief_references):
    u, c = Field(line, shape=(2,), dtype=complex, hidden=hidden, name="u"), Parameter(1 + 1j, name="c")
    problem = Problem(Residual(u.diff(x) - c * u, line), Residual(u.at(x=0) - tensor([1, 1j])), Residual(c - 2j))
    solution = engd.solve(problem, start={u: tensor([1, 1j]) + x, "c": 1.5j}, max_iterations=8)
    values, errors = solution(u, x=XS), solution.error(u, x=XS)
    assert errors.shape == (3, 2) and errors.dtype == float
    assert_close(errors, abs(values - np.exp(2j * XS)[:, None] * [1, 1j]) + 1e-13, 1 if hidden is None else 0.05)
    solution.save(tmp_path / "u.npz")
    for again in (
        engd.load(tmp_path / "u.npz"),
        engd.load(tmp_path / "u.npz", problem),
        pickle.loads(pickle.dumps(solution)),
    ):
        assert (again("u", x=XS) == values).all() and (again("u[1].imag", x=XS) == values[:, 1].imag).all()
        assert again("c") == solution(c) and again.weights == solution.weights
    assert pickle.loads(pickle.dumps(u)) is u
    assert abs(engd.solve(problem, start=engd.load(tmp_path / "u.npz"), max_iterations=1)(c) - 2j) < 1e-3


def test_a_guess_is_where_a_run_starts():
    u = Field(line, shape=(2,), dtype=complex)
    problem = Problem(Residual(u**2 + 1, line))
    assert_close(engd.solve(problem, start={u: [1j, -0.9j]})(u, x=0.5), [1j, -1j], 1e-12)


v, w, z = Field(square, shape=(2,)), Field(square, shape=3), Field(square, dtype=complex)
BAD = {
    r"\(2,\) and \(3,\)": [lambda: v + w, lambda: v @ w, lambda: np.where(x < 1, v, w), lambda: tensor([v, w])],
    r"\(2, 2\) and \(2,\)": [lambda: grad(v, x, y) - v],
    r"\(\) and \(2,\)": [lambda: x @ v, lambda: tensor([1, [1, 2]])],
    r"\(3,\).*\(2,\)": [lambda: div(w, x, y)],
    r"shape \(\).*\(2,\)": [lambda: div(x, x, y), lambda: Energy(v, square)],
    "engd.tensor": [
        lambda: np.eye(2) * x,
        lambda: grad(v, x, y) - np.eye(2),
        lambda: np.eye(2) @ v,
        lambda: Problem(Residual(v - np.array([1, 0]), square)),
        lambda: np.array([x, y]),
    ],
    "square matrix": [v.trace, grad(w, x, y).trace],
    "has no entry 2": [lambda: v[2]],
    "needs its coordinates": [lambda: grad(v), lambda: div(v)],
    "must be real": [lambda: Energy(z**2, square), lambda: Energy(1j * v[0], square)],
    "no meaning for complex": [lambda: z < 1, lambda: np.maximum(z, 0), lambda: np.floor(z), lambda: np.where(z, 1, 0)],
    "complex unknown": [lambda: np.arcsin(z)],
    "'term0.imag' has no unknown.*dtype=complex": [lambda: Problem(Residual(v[0] - 1j, square))],
    "no sign or bounds": [lambda: Parameter(1j, positive=True), lambda: Parameter(1j, bounds=(0, 1))],
    "dtype must be": [lambda: Field(line, dtype=int), lambda: Field(line, dtype=np.complex64)],
    "at least 1": [lambda: Field(line, shape=(0,))],
    "not finite": [lambda: z - [1j, complex(0, np.nan)], lambda: Parameter(complex(np.inf, 0))],
    "two unknowns have the name": [
        lambda: Problem(Residual(Field(line, shape=2, name="u") * Parameter(1, name="u"), line))
    ],
    "complex or has more axes": [lambda: engd.solve(Problem(Residual(v, square)), start={v: 1j})],
}


@pytest.mark.parametrize(
    ("message", "mistake"), [(message, mistake) for message, group in BAD.items() for mistake in group]
)
def test_bad_input_names_its_cause(message, mistake):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        mistake()
