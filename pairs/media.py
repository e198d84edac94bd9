"""Which file names stand for images, videos and meshes."""

_CLASSIC_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".gif")
PHONE_SUFFIXES = (".heic", ".heif", ".hif", ".avif")
IMAGE_SUFFIXES: tuple[str, ...] = (*_CLASSIC_SUFFIXES, *PHONE_SUFFIXES)
_RAW_SUFFIXES = (".raf", ".orf", ".rw2", ".dng", ".cr2", ".cr3", ".nef", ".arw")
UNREAD_SUFFIXES = (*_RAW_SUFFIXES, ".jxl", ".jp2", ".psd", ".xcf", ".svg", ".eps", ".tga", ".exr")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".3gp", ".mts")
# Of one mesh in several formats, the first is used.
ENGINEERING_SUFFIXES = (".3mf", ".step", ".stp")
MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl", *ENGINEERING_SUFFIXES)
CAD_SUFFIXES: tuple[str, ...] = (".iges", ".igs", ".sldprt", ".ipt", ".f3d", ".3dm", ".skp")
CAD_SUFFIXES += (".fbx", ".dae", ".3ds", ".off", ".blend", ".usd", ".usda", ".usdc", ".usdz", ".wrl", ".x3d")


def is_mesh(name: str) -> bool:
    return name.lower().endswith(MESH_SUFFIXES)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_unread(name: str) -> bool:
    """Whether it is an image in a format that has to be converted first."""
    return name.lower().endswith(UNREAD_SUFFIXES)


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def without_twins(files: list[str]) -> list[str]:
    """Leave out the files that only accompany a photograph of the same name.

    Those are a HEIC beside the JPEG that it was converted to, a camera's raw file, and the clip of a Live Photo.
    """
    doubtful = [file for file in files if file.lower().endswith((*PHONE_SUFFIXES, *UNREAD_SUFFIXES, ".mov"))]
    if not doubtful:
        return files
    classic = {_stem(file) for file in files if file.lower().endswith(_CLASSIC_SUFFIXES)}
    phone = {_stem(file) for file in doubtful if is_image(file)}

    def is_twin(file: str) -> bool:
        if is_video(file):  # mug.jpg beside mug.mov is more likely a still of a video that is wanted
            return _stem(file) in phone or (_stem(file) in classic and file.rpartition("/")[2].startswith("IMG_"))
        return _stem(file) in classic or (is_unread(file) and _stem(file) in phone)

    twins = set(filter(is_twin, doubtful))
    return [file for file in files if file not in twins]


def _stem(file: str) -> str:
    return file.rpartition(".")[0]
