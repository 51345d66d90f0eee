"""Points, weights and normals, as plain arrays."""

from . import cuts
from .adaptive import adapted
from .bisection import Cutter, touching, without_rims
from .clipping import Clipper, ProductClipper, SolidClipper, Wall, hull, outline
from .cuts import nudged, scatter
from .heights import Chords, NodeCounts, Nodes, on_surface
from .mesh import Mesh, Slabs, TotalDegreeCell, intersection
from .overlay import CellRule, View, cell_rule, collocation_rule, face_rule
from .patches import (
    CLOUD_REACH,
    SPACE,
    Bounds,
    Cell,
    Cloud,
    Locations,
    Patch,
    Predicate,
    Product,
    Segment,
    Shell,
    Sphere,
    Trimmed,
)
from .quadrics import Border, Quadric, Sheet, Skin
from .rules import GENERIC_SHARE, Rule, Style, gauss_grid, join, patch_lengths, rule
from .sparse_grid import SparseGrid
from .sweep import strips
from .switches import Switch, crossings_in
