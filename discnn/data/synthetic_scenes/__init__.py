"""Synthetic scenes: a gallery's objects among clutter, where each pixel's object, instance and place are known.

``subjects`` draws one object from its views or its mesh, and ``scenery`` all that is no object. ``layouts`` arranges
these on a ``canvas``, and ``maker`` chooses the objects of each scene.
"""
