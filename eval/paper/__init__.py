"""A paper in one command: its claims, the studies that test them, and one page."""
