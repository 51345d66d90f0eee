"""The code blocks of dimensions.md, as released in 0.3."""

import numpy as np
import engd_np as engd
from engd_np import Box, Field, Gaussian, Parameter, Problem, Residual, laplacian

line = Gaussian(x=(0, 1))
(x,) = line.coordinates
psi, level = Field(line), Parameter(0)
modes = engd.eigenmodes(Problem(Residual(-psi.diff(x, x) + (x**2 - level) * psi, line)), level, 3)
assert np.allclose([mode(level) for mode in modes], [1, 3, 5], rtol=1e-12)


space, time = Gaussian(**{f"x{axis}": (0, 1) for axis in range(20)}), Box(t=(0, 1))
xs, (t,) = space.coordinates, time.coordinates
u = Field(space * time)
heat = Problem(
    Residual(u.diff(t) - laplacian(u, *xs), space * time),
    Residual(u - sum(x**2 for x in xs) - xs[0] * xs[1], space * time.face(t=0)),
)
solution = engd.solve(heat)
origin = {f"x{axis}": 0 for axis in range(20)}
assert solution.success and abs(solution(u, t=1, **origin) - 40) < 1e-9


six = Gaussian(**{f"x{axis}": (0, 1) for axis in range(6)})
xs, psi = six.coordinates, Field(six)
potential = sum(x**2 for x in xs) + 3 * (xs[0] - xs[1]) ** 2 / 2
(ground,) = engd.eigenmodes(Problem(Residual(-laplacian(psi, *xs) + (potential - level) * psi, six)), level, 1)
assert ground.success and abs(ground(level) - 7) < 1e-9
