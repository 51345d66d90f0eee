"""An eigenvalue problem: the second excited state of the quantum oscillator, picked by a guess."""

import numpy as np

import engd_np as engd

line = engd.Box(x=(-7, 7))
(x,) = line.coordinates
psi, level = engd.Field(line, name="psi"), engd.Parameter(2.3, name="level")

problem = engd.Problem(
    wave=engd.Residual(-psi.diff(x, x) / 2 + (x**2 / 2 - level) * psi, line),
    ends=engd.Residual(psi, line.boundary),
    norm=engd.Residual(engd.integral(psi**2, line) - 1),
)
solution = engd.solve(problem, start={psi: (x**2 - 0.5) * np.exp(-(x**2) / 2.5)})
print(solution)
axes = solution.plot(psi)
