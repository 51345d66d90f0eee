"""References for periodic equations u_t = Lu + N(u), by Fourier's series and ETDRK4 (Cox and Matthews, 2002)."""

from collections.abc import Callable
from typing import Any

import numpy as np

_CONTOUR = 32


def etdrk4_step(rates: Any, nonlinear: Callable[[Any], Any], length: float) -> Callable[[Any], Any]:
    """Its weights are means over a circle, which avoid cancellation (Kassam and Trefethen, 2005)."""
    z = length * rates[..., None] + np.exp(2j * np.pi * (np.arange(_CONTOUR) + 0.5) / _CONTOUR)
    whole, half, grown = np.exp(length * rates), np.exp(length * rates / 2), np.exp(z)
    parts = -4 - z + grown * (4 - 3 * z + z**2), 2 + z + grown * (z - 2), -4 - 3 * z - z**2 + grown * (4 - z)
    means = [length * part.mean(axis=-1) for part in (*(part / z**3 for part in parts), (np.exp(z / 2) - 1) / z)]
    first, middle, last, halfway = means if np.iscomplexobj(rates) else np.real(means)

    def step(modes: Any) -> Any:
        at_start = nonlinear(modes)
        at_a = nonlinear(a := half * modes + halfway * at_start)
        at_b = nonlinear(half * modes + halfway * at_a)
        at_c = nonlinear(half * a + halfway * (2 * at_b - at_start))
        return whole * modes + first * at_start + 2 * middle * (at_a + at_b) + last * at_c

    return step


def periodic_reference(
    ends: tuple[float, float],
    first: Any,
    linear: Callable[[Any], Any],
    nonlinear: Callable[[Any, Any], Any],
    steps: int,
) -> Callable[[Any, Any], Any]:
    """u(x, t) up to t = 1, from its `first` coefficients. `nonlinear` takes the wavenumbers and u on a grid.

    Each point's value is interpolated in time between the six nearest steps.
    """
    wavenumbers = 2 * np.pi / (ends[1] - ends[0]) * np.arange(len(first))

    def of_modes(modes: Any) -> Any:
        return nonlinear(wavenumbers, np.fft.irfft(modes, norm="forward"))

    def values(x: Any, t: Any) -> Any:
        step, modes = etdrk4_step(linear(wavenumbers) + 0j, of_modes, 1 / steps), first + 0j
        lowest, near = np.clip(np.floor(t * steps).astype(int) - 2, 0, steps - 5), np.zeros((len(t), 6))
        order = np.argsort(lowest)
        counts, doubled = lowest[order].searchsorted(np.arange(-5, steps + 2)), np.where(wavenumbers > 0, 2.0, 1.0)
        for index in range(lowest.max() + 6):
            if len(nearby := order[counts[index] : counts[index + 6]]):
                near[nearby, index - lowest[nearby]] = (
                    np.exp(1j * np.outer(x[nearby] - ends[0], wavenumbers)) @ (doubled * modes)
                ).real
            modes = step(modes)
        powers = np.linalg.solve(np.vander(np.arange(6.0) - 2.5), near.T)
        return np.polyval(powers, t * steps - lowest - 2.5)

    return values
