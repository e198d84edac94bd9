"""Labelled views rendered with Mitsuba 3, from built-in shapes or a user's meshes.

``turntable`` and ``street`` plan their shots from ``factors`` without rendering, and set a stage for each.
``engine`` photographs a stage, and ``folder`` writes the files so that a stopped render can resume.
"""

from pairs.render.job import render

__all__ = ["render"]
