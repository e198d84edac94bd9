"""Synthetic views: an object cut out of its image, and shown among clutter with a known change of pose and light.

``cutouts`` holds the objects and ``backgrounds`` the scenery. ``composing`` draws one view, ``maker`` chooses what
goes into it, and ``batches`` pairs views.
"""
