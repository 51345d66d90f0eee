"""Points, weights and normals, as plain arrays."""

from . import cuts
from .cuts import nudged, scatter
from .patches import Bounds, Cell, Locations, Patch, Predicate, Product, Segment, Shell, Sphere
from .rules import Rule, Style, join, patch_lengths, rule
from .sweep import strips
