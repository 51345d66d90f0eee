"""The 35 least-squares problems of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981), with their data and starts.

The least sums of squares are theirs, with the digits beyond six from SciPy's `least_squares`. Problems of any
size take it from θ. Their data are NumPy's arrays, so they run on that backend alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from .._case import Case


@dataclass(frozen=True, eq=False)
class LeastSum(Case):
    """The truth is the least sum of squares, as several θ may attain it."""

    def error(self, solution: Any) -> float:
        """The excess of ‖r‖ over its least, relative to the excess at the standard start."""
        assert isinstance(self.problem, tuple)
        residual, start = self.problem
        now, first = (np.linalg.norm(residual(theta)) - self.truth**0.5 for theta in (solution.theta, start))
        return float(abs(now) / first)


BUILDERS: dict[str, Callable[[], Case]] = {}


def _problem(start: Any, least: float = 0.0) -> Callable[[Any], Any]:
    def register(residual: Any) -> Any:
        tags, about = ("mgh",), f"Moré, Garbow and Hillstrom's problem {len(BUILDERS) + 1}"
        BUILDERS[f"mgh_{residual.__name__}"] = lambda: LeastSum((residual, np.array(start, float)), least, tags, about)
        return residual

    return register


def _count(last: int) -> np.ndarray:
    return np.arange(1.0, last + 1)


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def _joined(*parts: Any) -> Any:
    return anp.concatenate([anp.atleast_1d(part) for part in parts])


_BARD = _numbers("14 18 22 25 29 32 35 39 37 58 73 96 134 210 439") / 100
_GAUSSIAN = _numbers("9 44 175 540 1295 2420 3521 3989 3521 2420 1295 540 175 44 9") / 1e4
_MEYER = _numbers("34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872")
_KOWALIK = _numbers("1957 1947 1735 1600 844 627 456 342 323 235 246") / 1e4
_KOWALIK_U = _numbers("4 2 1 0.5 0.25 0.167 0.125 0.1 0.0833 0.0714 0.0625")
_OSBORNE_1 = _numbers("""844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 478
    467 457 448 438 431 424 420 414 411 406""")
_OSBORNE_2 = _numbers("""1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626 651 724 649 649
    694 644 624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562 607 653 672 708 633 668 645 632 591
    559 597 625 739 710 729 720 636 581 428 292 162 98 54""")
_GRID = _count(10) / 11


@_problem([-1.2, 1])
def rosenbrock(x: Any) -> Any:
    return _joined(10 * (x[1::2] - x[::2] ** 2), 1 - x[::2])


@_problem([0.5, -2])
def freudenstein_roth(x: Any) -> Any:
    return x[0] + _joined(((5 - x[1]) * x[1] - 2) * x[1] - 13, ((x[1] + 1) * x[1] - 14) * x[1] - 29)


@_problem([0, 1])
def powell_badly_scaled(x: Any) -> Any:
    return _joined(1e4 * x[0] * x[1] - 1, anp.sum(anp.exp(-x)) - 1.0001)


@_problem([1, 1])
def brown_badly_scaled(x: Any) -> Any:
    return _joined(x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2)


@_problem([1, 1])
def beale(x: Any) -> Any:
    return np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** _count(3))


@_problem([0.3, 0.4], 1.24362182356e2)
def jennrich_sampson(x: Any) -> Any:
    i = _count(10)
    return 2 + 2 * i - anp.exp(i * x[0]) - anp.exp(i * x[1])


@_problem([-1, 0, 0])
def helical_valley(x: Any) -> Any:
    turns = anp.arctan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0] < 0)
    return _joined(10 * (x[2] - 10 * turns), 10 * (anp.sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2])


@_problem([1, 1, 1], 8.21487730658e-3)
def bard(x: Any) -> Any:
    u = _count(15)
    return _BARD - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


@_problem([0.4, 1, 0], 1.12793276962e-8)
def gaussian(x: Any) -> Any:
    return x[0] * anp.exp(-x[1] * ((8 - _count(15)) / 2 - x[2]) ** 2 / 2) - _GAUSSIAN


@_problem([0.02, 4000, 250], 8.79458551707e1)
def meyer(x: Any) -> Any:
    return x[0] * anp.exp(x[1] / (45 + 5 * _count(16) + x[2])) - _MEYER


@_problem([5, 2.5, 0.15])
def gulf(x: Any) -> Any:
    t = _count(99) / 100
    return anp.exp(-(anp.abs(25 + (-50 * np.log(t)) ** (2 / 3) - x[1]) ** x[2]) / x[0]) - t


@_problem([0, 10, 20])
def box_3d(x: Any) -> Any:
    t = _count(10) / 10
    return anp.exp(-t * x[0]) - anp.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))


@_problem([3, -1, 0, 1])
def powell_singular(x: Any) -> Any:
    a, b, c, d = (x[first::4] for first in range(4))
    return _joined(a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2)


@_problem([-3, -1, -3, -1])
def wood(x: Any) -> Any:
    valleys = np.array([10, 90**0.5]) * (x[1::2] - x[::2] ** 2)
    return _joined(valleys, 1 - x[::2], 10**0.5 * (x[1] + x[3] - 2), (x[1] - x[3]) / 10**0.5)


@_problem([0.25, 0.39, 0.415, 0.39], 3.07505603849e-4)
def kowalik_osborne(x: Any) -> Any:
    u = _KOWALIK_U
    return _KOWALIK - x[0] * u * (u + x[1]) / (u * (u + x[2]) + x[3])


@_problem([25, 5, -5, -1], 8.58222016264e4)
def brown_dennis(x: Any) -> Any:
    t = _count(20) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


@_problem([0.5, 1.5, -1, 0.01, 0.02], 5.46489469748e-5)
def osborne_1(x: Any) -> Any:
    t = 10 * np.arange(33)
    return _OSBORNE_1 / 1000 - x[0] - x[1] * anp.exp(-t * x[3]) - x[2] * anp.exp(-t * x[4])


@_problem([1, 2, 1, 1, 1, 1])
def biggs_exp6(x: Any) -> Any:
    t = _count(13) / 10
    data = np.exp(-t) - 5 * np.exp(-10 * t) + 3 * np.exp(-4 * t)
    return x[2] * anp.exp(-t * x[0]) - x[3] * anp.exp(-t * x[1]) + x[5] * anp.exp(-t * x[4]) - data


@_problem([1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], 4.01377362935e-2)
def osborne_2(x: Any) -> Any:
    t = np.arange(65) / 10
    return _OSBORNE_2 / 1000 - x[0] * anp.exp(-t * x[4]) - anp.exp(-((t[:, None] - x[8:]) ** 2) * x[5:8]) @ x[1:4]


@_problem([0] * 9, 1.39976013809e-6)
def watson(x: Any) -> Any:
    powers = np.vander(_count(29) / 29, len(x), increasing=True)
    return _joined(powers[:, :-1] @ (_count(len(x) - 1) * x[1:]) - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1)


@_problem([-1.2, 1] * 5)
def extended_rosenbrock(x: Any) -> Any:
    return rosenbrock(x)


@_problem([3, -1, 0, 1] * 3)
def extended_powell(x: Any) -> Any:
    return powell_singular(x)


@_problem(_count(10), 7.08765146709e-5)
def penalty_1(x: Any) -> Any:
    return _joined(1e-5**0.5 * (x - 1), anp.sum(x**2) - 0.25)


@_problem([0.5] * 10, 2.93660537457e-4)
def penalty_2(x: Any) -> Any:
    grown, data = anp.exp(x / 10), np.exp(_count(len(x)) / 10)
    small = _joined(grown[1:] + grown[:-1] - data[1:] - data[:-1], grown[1:] - np.exp(-0.1))
    return _joined(x[0] - 0.2, 1e-5**0.5 * small, _count(len(x))[::-1] @ x**2 - 1)


@_problem(1 - _count(10) / 10)
def variably_dimensioned(x: Any) -> Any:
    moment = _count(len(x)) @ (x - 1)
    return _joined(x - 1, moment, moment**2)


@_problem([0.1] * 10)
def trigonometric(x: Any) -> Any:
    return len(x) - anp.sum(anp.cos(x)) + _count(len(x)) * (1 - anp.cos(x)) - anp.sin(x)


@_problem([0.5] * 10)
def brown_almost_linear(x: Any) -> Any:
    return _joined(x[:-1] + anp.sum(x) - len(x) - 1, anp.prod(x) - 1)


@_problem(_GRID * (_GRID - 1))
def boundary_value(x: Any) -> Any:
    h, padded = 1 / (len(x) + 1), _joined(0.0, x, 0.0)
    return 2 * x - padded[:-2] - padded[2:] + h**2 * (x + h * _count(len(x)) + 1) ** 3 / 2


@_problem(_GRID * (_GRID - 1))
def integral_equation(x: Any) -> Any:
    t = _count(len(x)) / (len(x) + 1)
    return x + t[0] / 2 * (np.minimum.outer(t, t) - np.outer(t, t)) @ (x + t + 1) ** 3


@_problem([-1] * 10)
def broyden_tridiagonal(x: Any) -> Any:
    padded = _joined(0.0, x, 0.0)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


@_problem([-1] * 10)
def broyden_banded(x: Any) -> Any:
    band = np.tri(len(x), k=1) - np.tri(len(x), k=-6) - np.eye(len(x))
    return x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x))


@_problem([1] * 10, 10.0)
def linear_full_rank(x: Any) -> Any:
    return _joined(x, np.zeros(len(x))) - anp.mean(x) - 1


@_problem([1] * 10, 20 * 19 / (2 * 41))
def linear_rank_1(x: Any) -> Any:
    return _count(2 * len(x)) * (_count(len(x)) @ x) - 1


@_problem([1] * 10, (20**2 + 3 * 20 - 6) / (2 * 37))
def linear_zero_columns(x: Any) -> Any:
    return _joined(0.0, _count(2 * len(x) - 2), 0.0) * (_count(len(x))[1:-1] @ x[1:-1]) - 1


@_problem(_count(8) / 9, 3.51687372568e-3)
def chebyquad(x: Any) -> Any:
    polynomials = [1.0, 2 * x - 1]
    while len(polynomials) <= len(x):
        polynomials.append((4 * x - 2) * polynomials[-1] - polynomials[-2])
    return _joined(*(anp.mean(one) + (0 if i % 2 else 1 / (i * i - 1)) for i, one in enumerate(polynomials) if i))
