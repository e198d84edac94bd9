"""Labelled views rendered with Mitsuba 3, for when there are no photographs.

``plan`` says which images there are, ``vehicles`` and ``mats`` what they show, ``scene`` renders one,
and ``folder`` writes them so that a stopped render goes on.
"""

from pairs.render.turntable import render_turntable

__all__ = ["render_turntable"]
