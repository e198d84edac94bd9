"""A mesh on a mat under one lamp, rendered by Mitsuba. The only file that imports it.

Only the lamp's light and shadow are traced. The room's light is a glow that every surface gives off in its
own colour: traced, it would need far more than four samples a pixel to lose its grain.
"""

from typing import Any, cast

import mitsuba
import numpy as np
from trimesh import Trimesh
from trimesh.visual import ColorVisuals

from pairs.render.plan import View

mi: Any = mitsuba  # Its classes exist only once a variant is chosen.

_SAMPLES = 4
_FIELD_OF_VIEW = 28.0
_FILLING_DISTANCE = 1 / np.sin(np.radians(_FIELD_OF_VIEW / 2))  # A sphere of radius 1 just fits the frame.
_LAMP_AZIMUTH, _LAMP_ELEVATION, _LAMP_STRENGTH = 65.0, 55.0, 2.2
_ROOM_LIGHT = 0.42
_MAT_SIDE = 5.0
_TABLE_SIDE = 400.0


class Turntable:
    """A scene that is built once and then photographed from any side.

    ``mesh`` has face colours, stands on the origin and reaches 1 from its middle. ``mat`` is an sRGB image
    that is repeated over the table, turned by ``mat_angle`` degrees.
    """

    def __init__(self, mesh: Trimesh, mat: np.ndarray, mat_angle: float, size: int) -> None:
        mi.set_variant("scalar_rgb")
        self._middle = mesh.bounds.mean(axis=0)
        lamp = {"type": "directional", "irradiance": {"type": "rgb", "value": _LAMP_STRENGTH}}
        self._lit = _scene(
            {"type": "direct", "emitter_samples": 1, "bsdf_samples": 0},
            lamp=lamp,
            table=_table(mat, mat_angle),
            toy=_painted(mesh),
        )
        self._alone = _scene({"type": "depth"}, toy=_shape(mesh))
        self._lamp = next(emitter for emitter in self._lit.emitters() if emitter.get_shape() is None)
        self._camera = mi.load_dict(
            {
                "type": "perspective",
                "fov": _FIELD_OF_VIEW,
                "film": {"type": "hdrfilm", "width": size, "height": size, "rfilter": {"type": "box"}},
                "sampler": {"type": "multijitter", "sample_count": _SAMPLES, "jitter": False},
            }
        )

    def image(self, view: View) -> np.ndarray:
        """sRGB, (size, size, 3), uint8."""
        _place(self._lamp, _direction(view.turn + _LAMP_AZIMUTH, _LAMP_ELEVATION), np.zeros(3))
        return _to_srgb(self._render(self._lit, view))

    def mask(self, view: View) -> np.ndarray:
        """255 where the mesh shows in any part of the pixel and 0 elsewhere, (size, size), uint8."""
        return np.where(self._render(self._alone, view)[..., 0] > 0, 255, 0).astype(np.uint8)

    def _render(self, scene: Any, view: View) -> np.ndarray:
        target = self._middle + np.array([*view.aim, 0])
        away = _direction(view.azimuth, view.elevation) * _FILLING_DISTANCE * view.distance
        _place(self._camera, self._middle + away, target)
        return np.array(mi.render(scene, sensor=self._camera))


def _scene(integrator: dict[str, Any], **things: Any) -> Any:
    # Mitsuba seeds by block, and would otherwise choose the block's size from the number of cores.
    return mi.load_dict({"type": "scene", "integrator": {**integrator, "block_size": 16}, **things}, parallel=False)


def _surface(colour: dict[str, Any], glow: dict[str, Any]) -> dict[str, Any]:
    return {
        "bsdf": {"type": "diffuse", "reflectance": colour},
        "emitter": {"type": "area", "radiance": glow, "sampling_weight": 0.0},
    }


def _painted(mesh: Trimesh) -> Any:
    colours = _to_linear(cast(ColorVisuals, mesh.visual).face_colors[:, :3])
    # More of the room's light falls on tops than on sides, and on sides than on ends, so edges show in shade.
    normals = mesh.face_normals
    room = _ROOM_LIGHT * (0.75 + 0.25 * normals[:, 2:] + 0.2 * np.abs(normals[:, 1:2]))
    attributes = {"face_colour": colours, "face_glow": colours * room}
    shape = _shape(mesh, **_surface(*({"type": "mesh_attribute", "name": name} for name in attributes)))
    for name, values in attributes.items():
        shape.add_attribute(name, 3, np.asarray(values, np.float32).ravel())
    return shape


def _shape(mesh: Trimesh, **surface: dict[str, Any]) -> Any:
    properties = mi.Properties()
    for key, part in surface.items():
        properties[key] = mi.load_dict(part)
    shape = mi.Mesh("toy", len(mesh.vertices), len(mesh.faces), props=properties)
    buffers = mi.traverse(shape)
    buffers["vertex_positions"] = np.asarray(mesh.vertices, np.float32).ravel()
    buffers["faces"] = np.asarray(mesh.faces, np.uint32).ravel()
    buffers.update()
    return shape


def _table(mat: np.ndarray, angle: float) -> dict[str, Any]:
    colour, glow = (
        {
            "type": "bitmap",
            "bitmap": mi.Bitmap(_to_linear(mat) * strength),
            "raw": True,
            "wrap_mode": "mirror",
            "to_uv": mi.ScalarTransform4f().scale(_TABLE_SIDE / _MAT_SIDE),
        }
        for strength in (1, _ROOM_LIGHT)
    )
    to_world = mi.ScalarTransform4f().rotate([0, 0, 1], angle).scale(_TABLE_SIDE / 2)
    return {"type": "rectangle", "to_world": to_world, **_surface(colour, glow)}


def _place(thing: Any, origin: np.ndarray, target: np.ndarray) -> None:
    parameters = mi.traverse(thing)
    parameters["to_world"] = mi.ScalarTransform4f().look_at(origin.tolist(), target.tolist(), [0, 0, 1])
    parameters.update()


def _direction(azimuth: float, elevation: float) -> np.ndarray:
    around, up = np.radians([azimuth, elevation])
    return np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])


def _to_linear(srgb: np.ndarray) -> np.ndarray:
    return ((srgb / 255) ** 2.2).astype(np.float32)


def _to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.rint(255 * linear.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
