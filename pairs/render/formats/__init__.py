"""Mesh files as their viewers show them. trimesh parses the geometry, and these files add what it ignores."""
