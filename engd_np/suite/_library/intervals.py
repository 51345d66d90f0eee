"""Problems on an interval, each in its own units."""

from typing import Any

import numpy as np

from ... import Box, Field, Parameter, Points, Problem, Residual, integral, known
from .._case import Case
from .notation import cos, exp, sin

pi = np.pi


def predator_prey() -> Case:
    time = Box(t=(0, 10))
    (t,) = time.coordinates
    r, p = Field(time, name="prey"), Field(time, name="predators")

    def rates(r: Any, p: Any) -> tuple[Any, Any]:
        return 2 * r - 0.04 * r * p, 0.02 * r * p - 1.06 * p

    def orbit(times: Any) -> Any:
        from scipy.integrate import solve_ivp

        options = {"rtol": 1e-13, "atol": 1e-13, "dense_output": True}
        return solve_ivp(lambda _, state: rates(*state), (0, 10), [100, 15], "DOP853", **options).sol(times)

    problem = Problem(
        prey=Residual(r.diff(t) - rates(r, p)[0], time),
        predators=Residual(p.diff(t) - rates(r, p)[1], time),
        first_prey=Residual(r.at(t=0) - 100),
        first_predators=Residual(p.at(t=0) - 15),
    )
    truth = {r: known(lambda times: orbit(times)[0], t), p: known(lambda times: orbit(times)[1], t)}
    return Case(problem, truth, ("nonlinear", "time-dependent", "applied"), "Two cycles of Lotka and Volterra's system")


def beam() -> Case:
    length, stiffness, load = 0.5, 2e11 * 1e-8 / 3, 5e4
    line = Box(x=(0, length))
    (x,) = line.coordinates
    w = Field(line, name="w")
    problem = Problem(
        bending=Residual(stiffness * w.diff(x, x, x, x) - load, line),
        supports=Residual(w, line.boundary),
        moments=Residual(w.diff(x, x), line.boundary),
    )
    truth = load * x * (length**3 - 2 * length * x**2 + x**3) / (24 * stiffness)
    return Case(problem, {w: truth}, ("linear", "applied"), "A simply supported steel beam, in SI units")


def _reaction(activation_energy: Any) -> tuple[Problem, Field, Parameter, Any]:
    time = Box(t=(0, 24000))
    (t,) = time.coordinates
    amount, factor = Field(time, name="D"), Parameter(1, positive=True, name="A")
    rate = 7.8e8 * np.exp(-111000 / (8.314 * 371))
    times = np.linspace(0, 24000, 25)
    problem = Problem(
        kinetics=Residual(amount.diff(t) + factor * exp(-activation_energy / (8.314 * 371)) * amount**2, time),
        samples=Residual(amount - 1000 / (1 + 1000 * rate * times), Points(t=times)),
    )
    return problem, amount, factor, 1000 / (1 + 1000 * rate * t)


def reaction_rate() -> Case:
    problem, _, factor, _ = _reaction(111000)
    tags = ("inverse", "nonlinear", "applied")
    return Case(problem, {factor: 7.8e8}, tags, "An Arrhenius factor of 7.8e8 from 25 samples, starting from 1")


def reaction_undetermined() -> Case:
    problem, amount, _, truth = _reaction(Parameter(1e5, positive=True, name="E"))
    tags = ("inverse", "nonlinear", "awkward")
    return Case(problem, {amount: truth}, tags, "The same with an unknown activation energy, which the data can't fix")


def fokker_planck() -> Case:
    line = Box(x=(-2.2, 2.2))
    (x,) = line.coordinates
    p = Field(line, name="p")
    flux = (0.3 * x - 0.5 * x**3) * p - p.diff(x) / 8
    problem = Problem(
        balance=Residual(flux.diff(x), line), ends=Residual(flux, line.boundary), mass=Residual(integral(p, line) - 1)
    )
    shape = exp(1.2 * x**2 - x**4)
    return Case(problem, {p: shape / integral(shape, line)}, ("linear", "applied"), "A stationary probability density")


def eigenvalue() -> Case:
    line = Box(x=(0, 1))
    (x,) = line.coordinates
    psi, level = Field(line, name="psi"), Parameter(4, name="E")
    problem = Problem(
        wave=Residual(psi.diff(x, x) / 2 + level * psi, line),
        walls=Residual(psi, line.boundary),
        norm=Residual(integral(psi**2, line) - 1),
    )
    truth = {level: pi**2 / 2, psi**2: 2 * sin(pi * x) ** 2}
    return Case(problem, truth, ("nonlinear", "applied"), "The ground state of a particle in a box")


def long_oscillator() -> Case:
    time = Box(t=(0, 300))
    (t,) = time.coordinates
    y = Field(time, name="y")
    problem = Problem(
        motion=Residual(y.diff(t, t) + 2 * y, time), place=Residual(y.at(t=0) - 1), speed=Residual(y.diff(t).at(t=0))
    )
    tags = ("linear", "time-dependent", "awkward")
    return Case(problem, {y: cos(2**0.5 * t)}, tags, "68 periods of an oscillator, where small networks collapse")


def regression() -> Case:
    line = Box(x=(-1, 1))
    (x,) = line.coordinates
    u = Field(line, hidden=(16,), name="u")
    xs = np.linspace(-1, 1, 200)
    problem = Problem(fit=Residual(u - np.exp(xs) * np.sin(4 * xs), Points(x=xs)))
    return Case(problem, {u: exp(x) * sin(4 * x)}, ("regression",), "A network fitted to 200 exact samples")
