"""A mesh as a gallery keeps it, and a rasteriser for it. An export can use both: they need no trimesh or Mitsuba."""

from pairs.mesh.mesh import Mesh
from pairs.mesh.rasteriser import Render, render

__all__ = ["Mesh", "Render", "render"]
