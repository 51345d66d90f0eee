"""A plane wave meets a sound-soft disk. The scattered part leaves through an absorbing circle."""

import numpy as np

import engd_np as engd

k, disk, outer = 6, engd.Ball(1, x=0, y=0), engd.Ball(3, x=0, y=0)
air = outer - disk
x, y = air.coordinates
u, incident = engd.Field(air, dtype=complex, name="u"), np.exp(1j * k * x)

problem = engd.Problem(
    helmholtz=engd.Residual(engd.laplacian(u, x, y) + k**2 * u, air),
    soft=engd.Residual(u + incident, disk.boundary),
    absorbing=engd.Residual(engd.normal_derivative(u, outer.boundary) - (1j * k - 1 / 6) * u, outer.boundary),
)
solution = engd.solve(problem, tol=1e-4)
print(solution)
axes = solution.plot((u + incident).real)
axes.set(title="the whole wave")

# Above is examples/scattering.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(solution("u", x=-2, y=0.5), -0.490518546879 - 0.287290716151j, rtol=1e-6, atol=0)
