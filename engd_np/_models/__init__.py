"""Networks and other models of an unknown, with their derivatives in x and θ."""

from .activations import ACTIVATIONS
from .base import MODELS, Jet, Model, Orders, Tangents, Tile
from .cells import Cells, lifted, modes, numbering, raised
from .explicit import Matrix, Number
from .formula import Formula
from .fourier import FourierFeatures
from .network import Network
from .resizing import network, widen, with_output_scaled
from .traits import Traits, traits_of
from .windows import Windows
