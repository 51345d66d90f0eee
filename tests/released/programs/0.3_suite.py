"""The code blocks of suite.md, as released in 0.3."""

from dataclasses import replace

import numpy as np
import engd_np as engd
from engd_np import suite

case = suite.problems["decay"]
assert case.error(case.solve(replace(suite.methods["anagram"], cutoff=1e-6), max_iterations=20)) < 1e-12


def gauss_newton(objective):
    theta = objective.theta0
    while True:
        theta = theta - np.linalg.lstsq(objective.tangents(theta), objective.residual(theta), rcond=1e-5)[0]
        yield theta


line = engd.Box(x=(0, 1))
(x,) = line.coordinates
u = engd.Field(line, hidden=(8,))
problem = engd.Problem(engd.Residual(u.diff(x) - u, line), engd.Residual(u.at(x=0) - 1))

cases = {"growth": suite.Case(problem, {u: np.exp(x)}), "valley": suite.problems["rosenbrock"]}
records = suite.run(cases, ["engd-fixed", "lm", gauss_newton], seeds=2, max_iterations=30, max_time=60)
assert records[0]["l2_error"] < 1e-6
