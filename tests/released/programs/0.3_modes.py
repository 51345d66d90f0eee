"""The code blocks of modes.md, as released in 0.3."""

import numpy as np
import engd_np as engd
from engd_np import Box, Field, Parameter, Problem, Residual

square = Box(x=(0, np.pi), y=(0, np.pi))
x, y = square.coordinates
u, level = Field(square), Parameter(0)
drum = Problem(Residual(engd.laplacian(u, x, y) + level * u, square), Residual(u, square.boundary))

modes = engd.eigenmodes(drum, level, 4)
assert np.allclose([mode(level) for mode in modes], [2, 5, 5, 8], rtol=1e-12)
lowest = modes[0]
assert np.isclose(lowest(u, x=np.pi / 2, y=np.pi / 2), 2 / np.pi) and lowest.error(level) < 1e-11


line = Box(x=(0, np.pi))
w, v, rate = Field(line, dtype=complex), Field(line, dtype=complex), Parameter(0j)
damped = Problem(Residual(v - rate * w, line), Residual(rate * v + v - w.diff(x, x), line), Residual(w, line.boundary))
(mode,) = engd.eigenmodes(damped, rate, 1, near=2j)
assert abs(mode(rate) - (-0.5 + 1j * np.sqrt(3.75))) < 1e-12


unit = Box(x=(0, 1))
psi, energy = Field(unit), Parameter(4)
condensate = Problem(
    Residual(psi.diff(x, x) / 2 + (energy - 0.01 * psi**2) * psi, unit),
    Residual(psi, unit.boundary),
    Residual(engd.integral(psi**2, unit) - 1),
)
assert abs(engd.solve(condensate)(energy) - np.pi**2 / 2 - 0.015) < 1e-5  # to first order in 0.01
