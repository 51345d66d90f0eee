"""The code blocks of cells.md, as released in 0.2."""

import engd_np as engd

line = engd.Box(x=(0, 1))
(x,) = line.coordinates
u = engd.Field(line, name="u")
problem = engd.Problem(engd.Residual(u.diff(x) - 1e-8 * u.diff(x, x) - 1, line), engd.Residual(u, line.boundary))

solution = engd.solve(problem)
print(solution)  # names each field's model, as in "u: 14 cells of degree 14 to 32"
assert solution.route == "sparse"
assert abs(solution(u, x=1 - 1e-8) - 0.63212055) < 1e-7
solution.plot(u, cells=True)
