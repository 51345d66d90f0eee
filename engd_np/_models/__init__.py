"""Networks and other models of an unknown, with their derivatives in x and θ."""

from .activations import ACTIVATIONS
from .autodiff import check_derivative, slopes, tracing
from .base import MODELS, Jet, Model, Orders, Tangents
from .explicit import Formula, Matrix, Number, Traced
from .fourier import FourierFeatures, fourier_features
from .network import Network
from .resizing import network, reframe, widen, with_output_scaled
