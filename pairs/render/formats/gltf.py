"""glTF 2.0, as ``.gltf`` or ``.glb``."""

import json
import struct
from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh
from PIL import Image

from pairs.errors import InputError, some
from pairs.render.formats.surface import Companions, Surface, as_shares

Json = dict[str, Any]

_DRACO, _GLOSSINESS, _TRANSFORM = (
    "KHR_draco_mesh_compression",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_texture_transform",
)
# Those that are honoured, and those that do not change how a file looks when it is opened.
_KNOWN = {_DRACO, _GLOSSINESS, _TRANSFORM, "KHR_mesh_quantization", "EXT_texture_webp", "KHR_materials_unlit"}
_KNOWN |= {"KHR_materials_variants", "KHR_xmp_json_ld", "KHR_materials_ior"}
_COMPRESSIONS = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
_WRAPS = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_NEAREST, _TRIANGLES, _FAN = 9728, 4, 6
_MOST_BY_TYPE = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}


def read(path: Path, files: Companions, content: bytes | None = None) -> Iterator[Surface]:
    """``content`` takes the file's place, if that was converted."""
    tree, buffers = _unpacked(path, content or path.read_bytes(), files)
    primitives = [primitive for mesh in tree.get("meshes", []) for primitive in mesh["primitives"]]
    materials = [tree["materials"][one["material"]] if "material" in one else None for one in primitives]
    _check(path, tree, primitives, files)
    scene = _geometry(tree, buffers, primitives, materials)
    surfaces: dict[str, Surface | None] = {}
    for transform, geometry in map(scene.graph.get, scene.graph.nodes_geometry):
        name = str(geometry)
        if name not in surfaces and isinstance(piece := scene.geometry[name], trimesh.Trimesh):
            place = int(piece.visual.material.name)  # type: ignore[union-attr]
            positions = tree["accessors"][primitives[place]["attributes"]["POSITION"]]
            vertices = piece.vertices / (
                _MOST_BY_TYPE[positions["componentType"]] if positions.get("normalized") else 1
            )
            surfaces[name] = _coloured(
                Surface(vertices, piece.faces), piece.vertex_attributes, materials[place], tree, buffers, files
            )
        if surface := surfaces.get(name):
            yield replace(surface, transform=transform)


def _unpacked(path: Path, text: bytes, files: Companions) -> tuple[Json, list[bytes]]:
    chunk = b""
    if text.startswith(b"glTF"):
        (length,) = struct.unpack_from("<I", text, 12)
        text, chunk = text[20 : 20 + length], text[28 + length :]
    tree = json.loads(text)
    if packed := _COMPRESSIONS & set(tree.get("extensionsRequired", [])):
        raise InputError(f"{path} is compressed with {some(packed)}, which is not read. Export it uncompressed.")
    buffers = [_content(buffer["uri"], files) if "uri" in buffer else chunk for buffer in tree.get("buffers", [])]
    if files.lost:
        raise InputError(f"{path} keeps its geometry in {some(sorted(files.lost))}. Put that beside it.")
    return tree, buffers


def _content(uri: str, files: Companions) -> bytes:
    return b64decode(uri.partition(",")[2]) if uri.startswith("data:") else files.read(unquote(uri)) or b""


def _check(path: Path, tree: Json, primitives: list[Json], files: Companions) -> None:
    if any(_DRACO in one.get("extensions", {}) for one in primitives) and not find_spec("DracoPy"):
        raise InputError(
            f"{path} is compressed with Draco, which needs an extra. In discnn's folder, run: pip install '.[draco]'."
        )
    used = [tree["accessors"][place] for one in primitives for place in one["attributes"].values()]
    present = {
        "its skeleton's pose": tree.get("skins"),
        "its morph targets": any(any(one.get("weights", [])) for one in tree.get("meshes", []) + tree.get("nodes", [])),
        "its sparse accessors": any("sparse" in accessor for accessor in used),
        "its points and lines": any(one.get("mode", _TRIANGLES) < _TRIANGLES for one in primitives),
        "its triangle fans": any(one.get("mode") == _FAN for one in primitives),
    }
    files.ignored |= {name for name, found in present.items() if found} | set(tree.get("extensionsUsed", [])) - _KNOWN


def _geometry(tree: Json, buffers: list[bytes], primitives: list[Json], materials: list[Json | None]) -> trimesh.Scene:
    """Each primitive with its number as its material's name, and its raw ``_UV`` and ``_COLOUR`` as attributes."""
    for place, (primitive, material) in enumerate(zip(primitives, materials, strict=True)):
        slot, attributes = _base(material or {})[1], primitive["attributes"]
        coordinates = slot.get("extensions", {}).get(_TRANSFORM, {}).get("texCoord", slot.get("texCoord", 0))
        wanted = {"_UV": f"TEXCOORD_{coordinates}", "_COLOUR": "COLOR_0"}
        attributes |= {ours: attributes[theirs] for ours, theirs in wanted.items() if theirs in attributes}
        primitive["material"] = place
    for node in tree.get("nodes", []):
        node.pop("camera", None)  # trimesh would drop the node's mesh and children
    plain = tree | {"images": [], "materials": [{"name": str(place)} for place in range(len(primitives))]}
    plain["buffers"] = [{"uri": str(place)} for place in range(len(buffers))]
    held: Any = {str(place): buffer for place, buffer in enumerate(buffers)}
    return trimesh.load_scene(BytesIO(json.dumps(plain).encode()), file_type="gltf", resolver=held)


def _base(material: Json) -> tuple[np.ndarray, Json]:
    """The linear RGBA factor and the texture's slot. Unlit scans are black, with their colour as emission."""
    if (glossy := material.get("extensions", {}).get(_GLOSSINESS)) is not None:
        factor, slot = glossy.get("diffuseFactor", [1] * 4), glossy.get("diffuseTexture", {})
    else:
        rough = material.get("pbrMetallicRoughness", {})
        factor, slot = rough.get("baseColorFactor", [1] * 4), rough.get("baseColorTexture", {})
    if not any(factor[:3]) and any(glow := material.get("emissiveFactor", [])):
        factor, slot = [*glow, factor[3]], material.get("emissiveTexture", {})
    return np.array(factor, float), slot


def _coloured(
    surface: Surface, attributes: Json, material: Json | None, tree: Json, buffers: list[bytes], files: Companions
) -> Surface | None:
    """The surface with its material applied, or None if it is wholly transparent."""
    shades = as_shares(attributes["_COLOUR"])[surface.faces] if "_COLOUR" in attributes else np.ones(4)
    if shades.ndim > 1:
        # Older releases read vertex colours as sRGB. A new checksum stops us from resuming a render that they began.
        files.digest.update(b"linear")
    if material is None:
        return replace(surface, colours=shades[..., :3] if shades.ndim > 1 else None)
    factor, slot = _base(material)
    surface = replace(surface, colours=factor[:3] * shades[..., :3])
    if slot and "_UV" not in attributes:
        files.ignored.add("a texture that has no coordinates")
    elif slot:
        surface = _textured(surface, slot, attributes["_UV"], tree, buffers, files)
    mode, least = material.get("alphaMode", "OPAQUE"), factor[3] * shades[..., 3:].min(initial=1)
    if surface.texture is not None and surface.texture.mode == "RGBA":
        least *= np.asarray(surface.texture.getchannel("A")).min() / 255
    cutoff = material.get("alphaCutoff", 0.5)
    if factor[3] < {"MASK": cutoff, "BLEND": 0.01}.get(mode, 0):
        return None
    rough = material.get("pbrMetallicRoughness", {})
    present = {
        "its transparency": least < {"MASK": cutoff, "BLEND": 0.99}.get(mode, 0),
        "its normal map": "normalTexture" in material,
        "its occlusion map": "occlusionTexture" in material,
        "its glow": any(glow := material.get("emissiveFactor", [])) and glow != factor[:3].tolist(),
        "its metal and gloss": rough.get("metallicFactor", 0) > 0.5
        or rough.get("roughnessFactor", 1) < 0.4
        or "metallicRoughnessTexture" in rough,
    }
    files.ignored |= {name for name, found in present.items() if found}
    return surface


def _textured(
    surface: Surface, slot: Json, stored: np.ndarray, tree: Json, buffers: list[bytes], files: Companions
) -> Surface:
    texture = tree["textures"][slot["index"]]
    move = slot.get("extensions", {}).get(_TRANSFORM, {})
    cos, sin = np.cos(move.get("rotation", 0)), np.sin(move.get("rotation", 0))
    uv = as_shares(stored) * move.get("scale", 1) @ np.array([[cos, -sin], [sin, cos]]) + move.get("offset", 0)
    sampler = tree["samplers"][texture["sampler"]] if "sampler" in texture else {}
    wraps = [_WRAPS[sampler.get(key, 10497)] for key in ("wrapS", "wrapT")]
    # Mitsuba has one wrap mode for both axes, and it only matters on an axis that leaves the image.
    needed = [wrap for wrap, axis in zip(wraps, uv.T, strict=True) if np.abs(axis - 0.5).max() > 0.501] or wraps[:1]
    if len(set(needed)) > 1:
        files.ignored.add("a texture's second wrap mode")
    blending = "nearest" if sampler.get("magFilter") == _NEAREST else "bilinear"
    return replace(surface, texture=_image(texture, tree, buffers, files), uv=uv, sampler=(needed[0], blending))


def _image(texture: Json, tree: Json, buffers: list[bytes], files: Companions) -> Image.Image | None:
    sources = [one["source"] for one in (texture, *texture.get("extensions", {}).values()) if "source" in one]
    if not sources:
        return None
    image, name = tree["images"][sources[0]], f"its image {sources[0]}"
    if "bufferView" in image:
        view = tree["bufferViews"][image["bufferView"]]
        start = view.get("byteOffset", 0)
        return files.texture(name, buffers[view["buffer"]][start : start + view["byteLength"]])
    uri = image["uri"]
    return files.texture(name, _content(uri, files)) if uri.startswith("data:") else files.texture(unquote(uri))
