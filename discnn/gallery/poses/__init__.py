"""The 6D pose of a mesh in a photograph: search the ``viewpoints``, and ``refine`` by rendering and comparing.

A pose is a (4, 4) matrix from the mesh's coordinates to the camera's (x right, y down, z forward). As in OpenCV, the
first pixel's middle is (0, 0).
"""

from discnn.gallery.poses.geometry import box
from discnn.gallery.poses.refinement import Refined, refine

__all__ = ["Refined", "box", "refine"]
