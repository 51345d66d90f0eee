"""Meshes with a solution's values, in files for ParaView and the like."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np

from .._backend import HostArray
from .._geometry import SPACE
from .._geometry.simplices import Simplices
from .._io.atomic import check_writable, draft_of
from .._io.files import PathLike
from .._language import Operand
from .evaluation import Fields
from .resolution import mesh_of
from .scene import Scene

try:
    import h5py
    import meshio
except ImportError as error:
    raise ImportError("export needs meshio and h5py: pip install meshio h5py, or the extra 'export'") from error

_CELL_TYPES = {2: "line", 3: "triangle", 4: "tetra"}
"""By their numbers of corners."""
_AXES = ("x", "y", "z")


def export(fields: Fields, path: PathLike, given: Mapping[str, Any], writes: bool) -> None:
    """`given` has expressions under the names that they get in the file, and values for some coordinates."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".vtu", ".xdmf"):
        raise ValueError(f"export writes .vtu, or .xdmf for a series in time, not {path.name!r}")
    check_writable(path)
    if suffix == ".xdmf" and ":" in path.name:
        raise ValueError(f"the name of an .xdmf file can't hold a colon, as {path.name!r} does")

    expressions = {name: value for name, value in given.items() if isinstance(value, Operand | str)}
    places = {name: value for name, value in given.items() if name not in expressions}
    expressions = expressions or fields.whole_fields()
    if suffix == ".vtu" and (listed := [name for name, values in places.items() if np.ndim(values)]):
        raise ValueError(f"{listed[0]} has several values, but a .vtu file holds one state; a series needs .xdmf")
    scene = (Scene.in_time if suffix == ".xdmf" else Scene)(fields, expressions.values(), places)
    scene.widen()
    if not 1 <= len(scene.names) <= SPACE:
        advice = "fix others, as in t=0.5, or write a series to .xdmf" if scene.names else "to_xarray gives a table"
        raise ValueError(f"a mesh needs one to three free coordinates, not {scene.names}; {advice}")
    if not writes:
        return

    mesh = mesh_of(scene)
    arrays: dict[str, HostArray] = {}
    for name, operand in zip(expressions, scene.operands, strict=True):
        values = scene.values_on(operand, mesh)
        parts = (
            {f"{name}.real": values.real, f"{name}.imag": values.imag} if np.iscomplexobj(values) else {name: values}
        )
        if clashes := arrays.keys() & parts.keys():
            raise ValueError(f"two arrays would have the name {min(clashes)!r}")
        arrays |= {label: _padded(part) for label, part in parts.items()}
    scene.refuse_if_empty(all(np.isnan(values).all() for values in arrays.values()))

    points, cells = _in_space(scene, mesh), [(_CELL_TYPES[mesh.corners.shape[1]], mesh.corners)]
    if suffix == ".vtu":
        _write_vtu(path, points, cells, arrays)
    else:
        _write_xdmf(path, points, cells, arrays, scene.series.times if scene.series else None)


def _padded(values: HostArray) -> HostArray:
    """Viewers take a vector to have three components, and a matrix nine in a row. Frames and points come first."""
    axes = values.shape[2:]
    if axes in ((2,), (2, 2)):
        values = np.pad(values, [(0, 0), (0, 0)] + [(0, 1)] * len(axes))
    return values.reshape(*values.shape[:2], -1) if axes else values


def _in_space(scene: Scene, mesh: Simplices) -> HostArray:
    """Return three coordinates for each point. A slice stays in its place, and any time comes last."""
    names = [name for name in scene.coordinates if name in scene.names or name != scene.time or name in _AXES]
    names = names if len(names) <= SPACE else list(scene.names)
    names.sort(key=lambda name: _AXES.index(name) if name in _AXES else SPACE + (name == scene.time))
    places = scene.fixed | dict(zip(scene.names, mesh.points, strict=True))
    points = np.zeros((mesh.points.shape[1], SPACE))
    for axis, name in enumerate(names):
        points[:, axis] = places[name]
    return points


def _write_vtu(path: Path, points: HostArray, cells: list[Any], arrays: Mapping[str, HostArray]) -> None:
    # meshio puts a name into this format's XML as it is, and in the locale's encoding.
    escaped = {
        escape(name, {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode(): values[0]
        for name, values in arrays.items()
    }
    with draft_of(path) as draft:
        meshio.write(draft, meshio.Mesh(points, cells, escaped), file_format="vtu")


def _write_xdmf(
    path: Path, points: HostArray, cells: list[Any], arrays: Mapping[str, HostArray], times: HostArray | None
) -> None:
    """The numbers go into a file beside it, whose name ends in .h5. Without times, it is a series of one state."""
    numbers = path.with_suffix(".h5")
    with draft_of(path) as draft, draft_of(numbers) as draft_of_numbers:
        # Entered as a context, the writer would put the second file into the working folder.
        writer = meshio.xdmf.TimeSeriesWriter(draft)
        writer.h5_filename = numbers.name
        with h5py.File(draft_of_numbers, "w") as writer.h5_file:
            writer.write_points_cells(points, cells)
            for frame, time in enumerate([0.0] if times is None else times.tolist()):
                writer.write_data(time, {name: values[frame] for name, values in arrays.items()})
            writer.__exit__()
