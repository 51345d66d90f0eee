"""The ways to draw a scene: curves over a line, a map of a plane, and the surface of a solid.

Each takes the values of all frames at once, so that an animation keeps its scales.
"""

from abc import ABC, abstractmethod
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.text import Text
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from .._backend import TINY, HostArray
from .._geometry import SPACE
from .resolution import mesh_of, resolving_boxes
from .scene import Scene

_POINTS_ON_LINE, _POINTS_ON_SIDE, _POINTS_ON_SIDE_OF_FRAME = 1001, 301, 151
"""They are about as many as a figure has pixels to show. An animation makes do with fewer."""
_ARROWS_ON_SIDE = 20
_MOST_ASPECT = 4
"""A longer domain is stretched to fill the figure."""
_OUTLIERS = 1e-3
"""The colours of a solid leave out this share of its surface at either end, as a stress may be infinite on an edge."""
_LARGE_TRIANGLE = 0.02
"""One that spans this share of a solid shows as a patch."""
_QUARTERS = np.array(
    [
        [[1, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5]],
        [[0.5, 0.5, 0], [0, 1, 0], [0, 0.5, 0.5]],
        [[0.5, 0, 0.5], [0, 0.5, 0.5], [0, 0, 1]],
        [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]],
    ]
)
"""The corners of a triangle's four parts, as means of its own."""
_LIGHT = np.array([0.25, -0.55, 0.8])
"""The direction from which a solid is lit. Each of the three faces of a box that one sees gets another shade."""
_SHADOW = 0.35
"""A face that is edge-on to the light loses this share of its brightness."""
_OUTLINE: dict[str, Any] = {"color": "black", "linewidth": 0.4, "alpha": 0.6}


def as_text(*texts: Text) -> None:
    """Keep Matplotlib from reading the dollar signs in users' names as formulas."""
    for text in texts:
        text.set_parse_math(False)


def new_axes(projection: str | None = None) -> Axes:
    return plt.figure(layout="constrained").add_subplot(projection=projection)


class Picture(ABC):
    projection: str | None = None

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        (self._operand,) = scene.operands
        self._label = scene.fields.label(self._operand)

    def _values(self, points: HostArray) -> HostArray:
        """Return them as frames × points × components."""
        values = self._scene.values(self._operand, points)
        return values.reshape(*values.shape[:2], -1)

    def _shades(self, values: HostArray) -> HostArray:
        """Return what the colours show: a scalar itself, and the length of a vector."""
        return np.asarray(np.linalg.norm(values, axis=-1)) if self._operand._shape.axes else values[..., 0]

    def _add_colorbar(self, ax: Axes, colours: ScalarMappable, **options: Any) -> None:
        label = f"|{self._label}|" if self._operand._shape.axes else self._label
        as_text(ax.figure.colorbar(colours, ax=ax, label=label, **options).ax.yaxis.label)

    @abstractmethod
    def set_up(self, ax: Axes) -> None:
        """Draw what all frames share."""

    @abstractmethod
    def draw(self, ax: Axes, frame: int) -> None: ...

    def outline_cells(self, ax: Axes) -> None:
        raise ValueError("cells=True needs a curve or a map; fix a coordinate for a slice, as in z=0")


class Curves(Picture):
    """A curve for each component. Its points crowd in the solution's layers."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        ((low, high),) = scene.bounds
        self._places = np.union1d(np.linspace(low, high, _POINTS_ON_LINE), resolving_boxes(scene))
        self._heights = self._values(self._places[None])

        # The ends of a hole may count as outside, but belong to the curve. It is broken only between two gaps.
        middles = (self._places[1:] + self._places[:-1]) / 2
        is_gap = np.concatenate([[True], ~scene.holds(middles[None]), [True]])
        is_between_gaps = is_gap[:-1] & is_gap[1:]
        self._heights[:, is_between_gaps & ~scene.holds(self._places[None])] = np.nan

    def set_up(self, ax: Axes) -> None:
        as_text(ax.set_xlabel(self._scene.names[0]), ax.set_ylabel(self._label))
        finite = self._heights[np.isfinite(self._heights)]
        if self._scene.series and finite.size:
            ax.update_datalim(np.column_stack([self._scene.bounds[0], [finite.min(), finite.max()]]))

    def draw(self, ax: Axes, frame: int) -> None:
        labels = [self._label + suffix for suffix in self._operand._shape.suffixes]
        lines = []
        for component, (label, heights) in enumerate(zip(labels, self._heights[frame].T, strict=True)):
            colour = f"C{component}" if self._scene.series else None
            lines += ax.plot(self._places, heights, label=label, color=colour)
        if len(lines) > 1:
            as_text(*ax.legend(lines, labels, loc="upper right" if self._scene.series else "best").get_texts())

    def outline_cells(self, ax: Axes) -> None:
        for end in np.unique(self._scene.cells.boxes):
            ax.axvline(end, **_OUTLINE)


class Map(Picture):
    """Colours over a plane. A vector has the colour of its length, with streamlines or arrows."""

    def __init__(self, scene: Scene, arrows: bool) -> None:
        super().__init__(scene)
        self._has_arrows = arrows
        self._has_colorbar = False
        count = _POINTS_ON_SIDE_OF_FRAME if scene.series else _POINTS_ON_SIDE
        self._lines = [np.linspace(low, high, count) for low, high in scene.bounds]
        points = np.reshape(np.meshgrid(*self._lines), (2, -1))
        values = np.where(scene.holds(points)[:, None], self._values(points), np.nan)
        self._components = values.reshape(-1, count, count, values.shape[-1])
        self._colours = self._shades(self._components)
        self._norm = Normalize()
        self._norm.autoscale(np.ma.masked_invalid(self._colours))
        self._in_plane = self._components_in_plane()
        if arrows and not self._in_plane:
            raise ValueError("arrows need a vector with a component for each coordinate of space, and no time axis")

    def _components_in_plane(self) -> list[int]:
        """Return the components of a vector that point along the two axes, if it has such."""
        scene = self._scene
        for space in ([name for name in scene.coordinates if name != scene.time], scene.coordinates):
            if self._operand._shape.axes == (len(space),) and set(scene.names) <= set(space) - {"t"}:
                return list(map(space.index, scene.names))
        return []

    def set_up(self, ax: Axes) -> None:
        across, up = self._scene.names
        as_text(ax.set_xlabel(across), ax.set_ylabel(up))
        ax.set(xlim=self._scene.bounds[0], ylim=self._scene.bounds[1])
        width, height = np.ptp(self._scene.bounds, axis=1)
        if "t" not in (across, up) and 1 / _MOST_ASPECT <= width / height <= _MOST_ASPECT:
            ax.set_aspect("equal")

    def draw(self, ax: Axes, frame: int) -> None:
        colours = ax.pcolormesh(*self._lines, self._colours[frame], norm=self._norm, rasterized=True)
        if not self._has_colorbar:
            self._add_colorbar(ax, colours)
            self._has_colorbar = True
        if not self._in_plane:
            return
        vectors = np.ma.masked_invalid(np.moveaxis(self._components[frame][..., self._in_plane], -1, 0))
        if self._has_arrows:
            stride = len(self._lines[0]) // _ARROWS_ON_SIDE
            some = slice(stride // 2, None, stride)
            spacing = stride * min(line[1] - line[0] for line in self._lines)
            scale = (np.nanmax(self._colours) or 1.0) / spacing
            places = [line[some] for line in self._lines]
            ax.quiver(*places, *vectors[:, some, some], color="white", angles="xy", scale_units="xy", scale=scale)
        else:
            ax.streamplot(
                self._lines[0], self._lines[1], vectors[0], vectors[1], color="white", linewidth=0.6, arrowsize=0.6
            )

    def outline_cells(self, ax: Axes) -> None:
        boxes = self._scene.cells.boxes.clip(self._scene.bounds[:, :1], self._scene.bounds[:, 1:])
        corners = boxes[:, [0, 1], [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]]
        ax.add_collection(LineCollection(list(corners), **_OUTLINE), autolim=False)


def _quartered(triangles: HostArray, values: HostArray, bounds: HostArray) -> tuple[HostArray, HostArray]:
    """Divide the large triangles, as each gets one colour.

    They are triangles × corners × axes, and the values are frames × triangles × corners × components.
    """
    is_large = (np.ptp(triangles, axis=1) / np.ptp(bounds, axis=1)).max(axis=1) > _LARGE_TRIANGLE
    parts = (_QUARTERS @ triangles[is_large, None]).reshape(-1, *triangles.shape[1:])
    on_parts = (_QUARTERS @ values[:, is_large, None]).reshape(len(values), -1, *values.shape[2:])
    return np.concatenate([triangles[~is_large], parts]), np.concatenate([values[:, ~is_large], on_parts], axis=1)


class Surface(Picture):
    """The surface of a solid, in the colours of its values."""

    projection = "3d"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        mesh = mesh_of(scene)
        mesh = mesh if scene.is_thin else mesh.surface()
        values = self._values(mesh.points)[:, mesh.corners]
        self._triangles, values = _quartered(mesh.vertices.transpose(1, 2, 0), values, scene.bounds)
        self._colours = self._shades(values.mean(axis=2))

        first, second, third = self._triangles.transpose(1, 0, 2)
        normals = np.cross(second - first, third - first)
        areas = np.linalg.norm(normals, axis=1)
        facing_light = abs(normals @ _LIGHT) / np.maximum(areas, TINY)
        self._brightness = 1 - _SHADOW * (1 - facing_light)

        is_finite = np.isfinite(self._colours)
        scene.refuse_if_empty(not is_finite.any())
        weights = np.broadcast_to(areas, is_finite.shape)[is_finite]
        ends = np.quantile(self._colours[is_finite], [_OUTLIERS, 1 - _OUTLIERS], weights=weights, method="inverted_cdf")
        self._palette = ScalarMappable(Normalize(*ends))

    def set_up(self, ax: Any) -> None:
        if ax.name != self.projection:
            raise ValueError("a solid needs axes with projection='3d'; or fix a coordinate for a slice, as in z=0")
        for letter, name, ends in zip("xyz", self._scene.names, self._scene.bounds, strict=True):
            ax.set(**{f"{letter}label": name, f"{letter}lim": ends})
        as_text(ax.xaxis.label, ax.yaxis.label, ax.zaxis.label)
        ax.locator_params(nbins=4)
        widths = np.ptp(self._scene.bounds, axis=1)
        is_to_scale = "t" not in self._scene.names
        ax.set_box_aspect(widths if is_to_scale else np.ones(SPACE), zoom=0.85)
        self._add_colorbar(ax, self._palette, extend="both", shrink=0.7)

    def draw(self, ax: Any, frame: int) -> None:
        colours = self._palette.to_rgba(self._colours[frame])
        colours[:, :3] *= self._brightness[:, None].clip(0, 1)
        # Smoothed edges would let the hidden triangles shine through.
        triangles = Poly3DCollection(self._triangles, facecolors=colours, linewidths=0, antialiased=False)
        triangles.set_rasterized(True)
        ax.add_collection(triangles, autolim=False)


def picture_of(scene: Scene, arrows: bool) -> Picture:
    (operand,) = scene.operands
    if operand._shape.is_complex:
        raise TypeError("a plot needs real values, but this is complex; take .real, .imag or abs")
    if len(operand._shape.axes) > 1:
        raise TypeError(f"a plot needs a scalar or a vector, not a tensor of shape {operand._shape.axes}; take a part")
    if len(scene.names) == 2:
        return Map(scene, arrows)
    if arrows:
        raise ValueError(f"arrows need two free coordinates, not {scene.names}")
    if len(scene.names) == 1:
        return Curves(scene)
    if len(scene.names) == SPACE:
        return Surface(scene)
    raise ValueError(f"a plot needs one to three free coordinates, not {scene.names}; fix others, as in plot(u, t=0.5)")
