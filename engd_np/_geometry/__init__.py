"""Points, weights and normals, as plain arrays."""

from .patches import Bounds, Cell, Locations, Patch, Predicate, Product, Segment, Shell, Sphere
from .rules import Rule, Style, join, patch_lengths, rule
from .sweep import strips
from .trimming import are_apart, nudged, scatter, trim
