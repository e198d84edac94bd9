"""The renderer: parts and lights go in, and images and masks come out. The only file that imports Mitsuba."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pairs.errors import InputError
from pairs.images import Picture
from pairs.render.parts import COATS, Part, joined
from pairs.render.plan import Camera

_OLDEST_LLVM = 17  # Under 15 and 16, compiling a scene aborts the process.
VARIANTS = {"scalar": "scalar_rgb", "llvm": "llvm_ad_rgb", "cuda": "cuda_ad_rgb"}
_BOUNCES = 3
_EXPOSURE = 1.25
# An object that leaves the frame is counted in a frame this many times as wide.
_WIDER = 3


class Light(NamedTuple):
    """One distant lamp, and either a ``sky`` of linear (elevations, azimuths, 3) or a room's even ``glow``.

    Under a sky, light is path-traced. In a room only the lamp's light and shadow are, and the rest is a glow that
    each surface gives off in its own colour: that is free of grain at four samples a pixel.
    """

    lamp: tuple[float, float, float]
    sky: np.ndarray | None = None
    glow: float = 0.0


@lru_cache(maxsize=1)
def mitsuba(variant: str) -> Any:
    import drjit
    import mitsuba

    try:
        mitsuba.set_variant(VARIANTS[variant])
    except (ImportError, RuntimeError) as error:
        needs = "an NVIDIA GPU" if variant == "cuda" else "the LLVM library"
        raise InputError(f"--variant {variant} needs {needs}. Leave it out to use scalar. ({error})") from None
    if variant == "llvm" and (version := drjit.detail.llvm_version()[0]) < _OLDEST_LLVM:
        raise InputError(
            f"--variant llvm needs LLVM {_OLDEST_LLVM} or later, and found {version}. Name a newer libLLVM in "
            "DRJIT_LIBLLVM_PATH, or leave --variant out."
        )
    return mitsuba


class Stage:
    """An object among its surroundings, built once and then photographed from any side."""

    def __init__(self, subject: Sequence[Part], around: Sequence[Part], light: Light, variant: str = "scalar") -> None:
        self._mi = mi = mitsuba(variant)
        self._is_outdoors = light.sky is not None
        things = {"lamp": {"type": "directional", "irradiance": {"type": "rgb", "value": list(light.lamp)}}}
        if light.sky is not None:
            upright = mi.ScalarTransform4f().rotate([1, 0, 0], 90)
            things["sky"] = {"type": "envmap", "bitmap": mi.Bitmap(light.sky), "to_world": upright}
        # A face glows to its front only, so one that is wound inwards would be black.
        backs = [part.back() for part in subject if part.has_back and light.glow]
        self._whole = self._scene([self._shape(one, light.glow) for one in joined([*subject, *backs, *around])], things)
        self._alone = self._scene([self._mesh(part, {}) for part in joined(subject)], {})
        self._lamp = next(one for one in self._whole.emitters() if one.id() == "lamp")

    def photograph(
        self, camera: Camera, towards_lamp: np.ndarray, size: int, samples: int, seed: int = 0
    ) -> tuple[Picture, float]:
        """An sRGB picture, whose mask marks each pixel that shows any of the object, and the share that is visible."""
        lamp = self._mi.traverse(self._lamp)
        lamp["to_world"] = self._looking(towards_lamp, -towards_lamp)
        lamp.update()
        lit = {"type": "direct", "emitter_samples": 1, "bsdf_samples": 0}
        lit = {"type": "path", "max_depth": _BOUNCES + 1} if self._is_outdoors else lit
        linear = self._render(self._whole, lit, camera, size, samples, seed).clip(0)
        if self._is_outdoors:  # a soft shoulder, so that sunlit paint keeps its shading
            linear = np.tanh(_EXPOSURE * linear)
        alone = self._depth(self._alone, camera, 2 * size)
        shown = inside = alone > 0
        if self._is_outdoors:
            shown = inside & (self._depth(self._whole, camera, 2 * size) > 0.999 * alone)
        visible = shown.sum() / max(inside.sum(), 1)
        if inside[[0, -1]].any() or inside[:, [0, -1]].any():
            wide = self._depth(self._alone, camera, _WIDER * size, _WIDER) > 0
            margin = (_WIDER - 1) * size // 2
            visible *= wide[margin:-margin, margin:-margin].sum() / max(wide.sum(), 1)
        image = np.rint(255 * linear.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
        mask = np.asarray(shown.reshape(size, 2, size, 2).any(axis=(1, 3)))
        return Picture(image, mask, intrinsics=camera.intrinsics(size)), float(visible)

    def _depth(self, scene: Any, camera: Camera, size: int, wider: int = 1) -> np.ndarray:
        return self._render(scene, {"type": "depth"}, camera, size, 1, 0, wider)[..., 0]

    def _render(
        self, scene: Any, how: dict[str, Any], camera: Camera, size: int, samples: int, seed: int, wider: int = 1
    ) -> np.ndarray:
        mi, jitter = self._mi, self._is_outdoors and samples > 1
        sensor = {
            "type": "perspective",
            "fov": float(np.degrees(2 * np.arctan(wider * np.tan(np.radians(camera.fov) / 2)))),
            "to_world": self._looking(camera.position, camera.axes[2]),
            "film": {"type": "hdrfilm", "width": size, "height": size, "rfilter": {"type": "box"}},
            "sampler": {"type": "multijitter", "sample_count": samples, "jitter": jitter},
        }
        # Mitsuba seeds by block, and would otherwise choose the block's size from the number of cores.
        integrator = mi.load_dict({**how, "block_size": 16})
        return np.array(integrator.render(scene, mi.load_dict(sensor, parallel=False), seed=seed))

    def _looking(self, origin: np.ndarray, forward: np.ndarray) -> Any:
        return self._mi.ScalarTransform4f().look_at(origin.tolist(), (origin + forward).tolist(), [0, 0, 1])

    def _scene(self, shapes: list[Any], things: dict[str, Any]) -> Any:
        named = {f"part{number}": shape for number, shape in enumerate(shapes)}
        return self._mi.load_dict({"type": "scene", **things, **named}, parallel=False, optimize=False)

    def _shape(self, part: Part, glow: float) -> Any:
        attributes = {}

        def colour(name: str, strength: float) -> dict[str, Any]:
            if part.finish in COATS:
                return {"type": "rgb", "value": (strength * part.colours[0, 0]).tolist()}
            if part.texture is not None:
                bitmap, (wrap, blending) = self._mi.Bitmap(part.texture * np.float32(strength)), part.sampler
                return {"type": "bitmap", "bitmap": bitmap, "raw": True, "wrap_mode": wrap, "filter_type": blending}
            attributes[name] = strength * part.colours
            if name == "vertex_glow":
                # More of a room's light falls on tops than on sides, and on sides than on ends, so edges show in shade.
                attributes[name] *= 0.75 + 0.25 * part.normals[..., 2:] + 0.2 * np.abs(part.normals[..., 1:2])
            return {"type": "mesh_attribute", "name": name}

        inner = _bsdf(part.finish, colour("vertex_colour", 1))
        surface: dict[str, Any] = {"bsdf": {"type": "twosided", "inner": inner}}
        if glow:
            surface["emitter"] = {"type": "area", "radiance": colour("vertex_glow", glow), "sampling_weight": 0.0}
        shape = self._mesh(part, surface)
        for name, values in attributes.items():
            shape.add_attribute(name, 3, values.ravel().tolist())
        return shape

    def _mesh(self, part: Part, surface: dict[str, Any]) -> Any:
        mi, faces = self._mi, len(part.corners)
        properties = mi.Properties()
        for key, plugin in surface.items():
            properties[key] = mi.load_dict(plugin, parallel=False)
        has_uv = part.uv is not None
        shape = mi.Mesh("part", 3 * faces, faces, properties, has_vertex_normals=True, has_vertex_texcoords=has_uv)
        buffers = mi.traverse(shape)
        arrays = {"vertex_positions": part.corners, "vertex_normals": part.normals, "vertex_texcoords": part.uv}
        for name, values in arrays.items():
            if values is not None:
                buffers[name] = np.asarray(values, np.float32).ravel()
        buffers["faces"] = np.arange(3 * faces, dtype=np.uint32)
        buffers.update()
        return shape


def _bsdf(finish: str, colour: dict[str, Any]) -> dict[str, Any]:
    if finish == "matte":
        return {"type": "diffuse", "reflectance": colour}
    if finish == "metal":
        return {"type": "principled", "base_color": colour, "metallic": 0.7, "roughness": 0.4}
    return {"type": "plastic", "int_ior": COATS[finish], "diffuse_reflectance": colour, "nonlinear": True}
