"""The nonlinear regression problems of NIST's Statistical Reference Datasets (public domain).

The files in `nist_strd/` are NIST's, and each names the study that it comes from. NIST publishes them at
https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml.
"""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy import arctan, cos, exp, pi, sin


def _rational(b, x):
    half = len(b) // 2 + 1
    return sum(b[k] * x**k for k in range(half)) / (1 + sum(b[half + k] * x ** (k + 1) for k in range(half - 1)))


def _waves(b, x):
    periods = ((12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8]))
    return b[0] + sum(c * cos(2 * pi * x / period) + s * sin(2 * pi * x / period) for period, c, s in periods)


_FAMILIES = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut1 Chwirut2": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _waves,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1 Gauss2 Gauss3": lambda b, x: (
        b[0] * exp(-b[1] * x) + sum(b[k] * exp(-((x - b[k + 1]) ** 2) / b[k + 2] ** 2) for k in (2, 5))
    ),
    "Hahn1 Kirby2 Thurber": _rational,
    "Lanczos1 Lanczos2 Lanczos3": lambda b, x: sum(b[k] * exp(-b[k + 1] * x) for k in (0, 2, 4)),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x, z: b[0] - b[1] * x * exp(-b[2] * z),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
}
MODELS = {name: model for names, model in _FAMILIES.items() for name in names.split()}


def read(name):
    lines = (Path(__file__).parent / "nist_strd" / f"{name}.dat").read_text().splitlines()
    table = np.array([line.split("=")[1].split() for line in lines[40:60] if "=" in line], dtype=float)
    y, *x = np.loadtxt(lines[60:]).T
    return SimpleNamespace(
        model=MODELS[name],
        x=x,
        y=np.log(y) if name == "Nelson" else y,
        starts=table.T[:2],
        values=table[:, 2],
        deviations=table[:, 3],
    )
