"""Meshes with a solution's values, in files for ParaView and the like."""

from collections.abc import Mapping
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory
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
    _check_path(path)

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
    arrays = _arrays(scene, mesh, list(expressions))
    scene.refuse_if_empty(all(np.isnan(values).all() for values in arrays.values()))

    points, cells = _in_space(scene, mesh), [(_CELL_TYPES[mesh.corners.shape[1]], mesh.corners)]
    if scene.series:
        _write_series(path, points, cells, arrays, scene.series.times)
    else:
        write = _write_vtu if suffix == ".vtu" else _write_xdmf
        write(path, points, cells, {name: values[0] for name, values in arrays.items()})


def _check_path(path: Path) -> None:
    if path.suffix.lower() not in (".vtu", ".xdmf"):
        raise ValueError(f"export writes .vtu, or .xdmf for a series in time, not {path.name!r}")
    check_writable(path)
    if path.suffix.lower() == ".xdmf":
        if ":" in path.name:
            raise ValueError(f"the name of an .xdmf file can't hold a colon, as {path.name!r} does")
        if _numbers_of(path).exists() and not path.exists():
            raise ValueError(f"the numbers of {path.name} would overwrite {_numbers_of(path)}; choose another name")


def _numbers_of(path: Path) -> Path:
    """Return the file beside an .xdmf file that holds its numbers."""
    return path.with_suffix(".h5")


def _arrays(scene: Scene, mesh: Simplices, names: list[str]) -> dict[str, HostArray]:
    """Return the real arrays that the file holds for the scene's expressions, which have these names."""
    arrays: dict[str, HostArray] = {}
    for name, operand in zip(names, scene.operands, strict=True):
        values = scene.values_on(operand, mesh)
        parts = {name: values}
        if operand._shape.is_complex:
            parts = {f"{name}.real": values.real, f"{name}.imag": values.imag}
        if clashes := arrays.keys() & parts.keys():
            raise ValueError(f"two arrays would have the name {min(clashes)!r}")
        arrays |= {label: _padded(part) for label, part in parts.items()}
    return arrays


def _padded(values: HostArray) -> HostArray:
    """Viewers take a vector to have three components, and a matrix nine in a row. Frames and points come first."""
    axes = values.shape[2:]
    if axes in ((2,), (2, 2)):
        values = np.pad(values, [(0, 0), (0, 0)] + [(0, 1)] * len(axes))
    return values.reshape(*values.shape[:2], -1) if axes else values


def _in_space(scene: Scene, mesh: Simplices) -> HostArray:
    """Return three coordinates for each point. A slice stays in its place, and any time comes last."""
    names = scene.coordinates
    if scene.time in names and scene.time not in scene.names and scene.time not in _AXES:
        names.remove(scene.time)  # a fixed time moves nothing, unless it is a coordinate of space that was marched
    if len(names) > SPACE:
        names = list(scene.names)
    names.sort(key=lambda name: _AXES.index(name) if name in _AXES else SPACE + (name == scene.time))
    places = scene.fixed | dict(zip(scene.names, mesh.points, strict=True))
    points = np.zeros((mesh.points.shape[1], SPACE))
    for axis, name in enumerate(names):
        points[:, axis] = places[name]
    return points


def _write_vtu(path: Path, points: HostArray, cells: list[Any], arrays: Mapping[str, HostArray]) -> None:
    # meshio puts a name into this format's XML as it is, and in the locale's encoding.
    escaped = {
        escape(name, {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode(): values
        for name, values in arrays.items()
    }
    with draft_of(path) as draft:
        meshio.write(draft, meshio.Mesh(points, cells, escaped), file_format="vtu")


def _write_xdmf(path: Path, points: HostArray, cells: list[Any], arrays: Mapping[str, HostArray]) -> None:
    # One file names the other, so both are first written under their own names, in another folder.
    numbers = _numbers_of(path)
    with TemporaryDirectory() as folder, draft_of(path) as draft, draft_of(numbers) as draft_of_numbers:
        meshio.write(Path(folder, path.name), meshio.Mesh(points, cells, arrays), file_format="xdmf")
        copyfile(Path(folder, path.name), draft)
        copyfile(Path(folder, numbers.name), draft_of_numbers)


def _write_series(
    path: Path, points: HostArray, cells: list[Any], arrays: Mapping[str, HostArray], times: HostArray
) -> None:
    numbers = _numbers_of(path)
    with draft_of(path) as draft, draft_of(numbers) as draft_of_numbers:
        # Entered as a context, the writer would put the second file into the working folder.
        writer = meshio.xdmf.TimeSeriesWriter(draft)
        writer.h5_filename = numbers.name
        with h5py.File(draft_of_numbers, "w") as writer.h5_file:
            writer.write_points_cells(points, cells)
            for frame, time in enumerate(times.tolist()):
                writer.write_data(time, {name: values[frame] for name, values in arrays.items()})
            writer.__exit__()
