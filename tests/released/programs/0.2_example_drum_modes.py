"""The first six modes of a round drum. Four of them come in pairs."""

import matplotlib.pyplot as plt

import engd_np as engd

skin = engd.Ball(1, x=0, y=0)
x, y = skin.coordinates
u, level = engd.Field(skin, name="u"), engd.Parameter(0, name="level")

problem = engd.Problem(
    wave=engd.Residual(engd.laplacian(u, x, y) + level * u, skin),
    rim=engd.Residual(u, skin.boundary),
)
modes = engd.eigenmodes(problem, level, 6, tol=1e-6)

_, grid = plt.subplots(2, 3, layout="compressed")
for solution, axes in zip(modes, grid.flat, strict=True):
    print(f"{solution(level):.9f} ± {solution.error(level):.0e}")
    picture = solution.plot(u, ax=axes).collections[0]
    picture.set(cmap="coolwarm", clim=(-1.6, 1.6))
    picture.colorbar.remove()
    axes.set_title(f"{solution(level):.4f}")
    axes.set_axis_off()

# Above is examples/drum_modes.py, as released in 0.2. Below is what it must give.
import numpy as np

assert solution.success
assert np.isclose(solution("level"), 5.520078110286311**2, rtol=1e-13, atol=0)
