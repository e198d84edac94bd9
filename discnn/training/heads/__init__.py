"""Training small heads on a frozen backbone's features of synthetic scenes.

Each of ``identity``, ``detector`` and ``pose`` is a task: a head, what it learns of each object, and its losses.
``trainer`` runs them side by side in the one loop.
"""
