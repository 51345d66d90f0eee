"""The errors that the library's problems must reach with no options."""

from typing import NamedTuple

APPLIED = {
    "predator-prey": 1e-6,
    "plate": 1e-3,
    "beam": 1e-8,
    "advection": 1e-6,
    "two-materials": 1e-7,
    "reaction-rate": 1e-6,
    "fokker-planck": 1e-6,
    "eigenvalue": 1e-8,
    "l-shape": 1e-4,
    "cooling-slab": 1e-3,
    "minimal-surface": 1e-7,
}


class Target(NamedTuple):
    error: float
    seconds: float
    """On a machine where LAPACK's `geqrt` of a 1020 × 257 matrix takes `GEQRT_SECONDS`."""


GEQRT_SECONDS = 6.5e-3
STEADY = {
    "outflow": Target(1e-7, 1),
    "turning-point": Target(1e-9, 1),
    "steep-source": Target(1e-6, 3),
    "long-blasius": Target(1e-9, 3),
    "thin-insert": Target(1e-9, 1),
    "corner": Target(1e-8, 5),
    "four-holes": Target(1e-8, 5),
    "hot-spot": Target(1e-7, 5),
    "two-layers": Target(1e-7, 15),
    "many-waves": Target(1e-7, 10),
    "cube": Target(1e-6, 20),
    "cavity-100": Target(1e-4, 20),
    "cavity-1000": Target(1e-3, 60),
    "cylinder": Target(1e-5, 40),
}
IN_TIME = {
    "growth": Target(1e-10, 0.3),
    "epidemic": Target(1e-9, 0.5),
    "dose": Target(1e-9, 0.5),
    "bloch": Target(1e-9, 2),
    "robertson": Target(1e-7, 2),
    "van-der-pol": Target(1e-8, 2),
    "long-oscillator": Target(1e-9, 2),
    "consolidation": Target(1e-7, 5),
    "burgers": Target(1e-9, 8),
    "allen-cahn": Target(1e-8, 8),
    "kdv": Target(1e-6, 40),
    "kuramoto-sivashinsky": Target(1e-6, 180),
    "quench": Target(1e-5, 60),
}
LANGUAGE = {
    "l-shaped-drum": Target(1e-8, 20),
    "round-drum": Target(1e-9, 10),
    "orr-sommerfeld": Target(1e-9, 3),
    "scattering": Target(1e-7, 20),
    "cook": Target(2.08e-4, 30),  # half the width of the published range
    "cook-energy": Target(2.08e-4, 30),
    "ellipse": Target(1e-11, 1),
    "tabulated": Target(1e-8, 2),
    "volterra": Target(1e-11, 1),
}

ERRORS = APPLIED | {name: target.error for name, target in (STEADY | IN_TIME).items()}
"""The errors of the suite's problems, which hold in every wording."""
