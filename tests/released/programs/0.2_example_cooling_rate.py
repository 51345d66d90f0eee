"""An inverse problem: a rate of cooling and a room's temperature, from noisy readings."""

import numpy as np

import engd_np as engd

times = np.linspace(0, 3600, 30)
readings = 293 + 70 * np.exp(-times / 900) + np.random.default_rng(0).normal(0, 1.5, 30)

hour = engd.Box(t=(0, 3600))
(t,) = hour.coordinates
T = engd.Field(hour, name="T")
rate, room = engd.Parameter(1e-2, positive=True, name="rate"), engd.Parameter(280, name="room")

problem = engd.Problem(
    cooling=engd.Residual(T.diff(t) + rate * (T - room), hour),
    readings=engd.Residual(T - readings, engd.Points(t=times)),
)
solution = engd.solve(problem)
print(solution)
axes = solution.plot(T)
axes.plot(times, readings, ".")

# Above is examples/cooling_rate.py, as released in 0.2. Below is what it must give.
assert solution.success
assert np.isclose(solution("rate"), 1 / 900, rtol=0.07, atol=0)
