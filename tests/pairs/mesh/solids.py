"""Meshes and poses for tests."""

import numpy as np
from scipy.spatial.transform import Rotation

from pairs.mesh import Mesh
from pairs.render.meshes import MeshFile
from pairs.render.packing import pack


def packed(solid, path, up="z", symmetry=""):
    solid.export(path)
    return Mesh.from_bytes(pack(MeshFile("", path.stem, path, up, symmetry)).to_bytes())


def posed(mesh, seed, place=(0, 0, 5)):
    """Turned at random, with its centre at ``place``, which is in radii."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.random(random_state=seed).as_matrix()
    pose[:3, 3] = np.multiply(place, mesh.radius) - pose[:3, :3] @ mesh.centre
    return pose
