"""Networks and other models of an unknown, with their derivatives in x and θ."""

from .activations import ACTIVATIONS
from .autodiff import check_derivative, slopes, tracing
from .base import Jet, Model, Orders, Tangents
from .deep import Deep
from .explicit import Formula, Matrix, Number, Traced
from .initial import draw, network, reframe, waves, widen
from .network import Network
from .shallow import Shallow
from .spectral import Waves

__all__ = [
    "ACTIVATIONS",
    "Deep",
    "Formula",
    "Jet",
    "Matrix",
    "Model",
    "Network",
    "Number",
    "Orders",
    "Shallow",
    "Tangents",
    "Traced",
    "Waves",
    "check_derivative",
    "draw",
    "network",
    "reframe",
    "slopes",
    "tracing",
    "waves",
    "widen",
]
