"""Networks and other models of an unknown, with their derivatives in x and θ."""

from .base import MODELS, Bulk, Jet, MeshModel, Model, Orders, Sampler, Tangents
from .derivative import derivative_of
from .formula import Formula
from .layout import Approximation, Layout, Part
from .number import Matrix, Number
from .tiles import TilePlaces, Tiles
from .traits import Traits, traits_of
