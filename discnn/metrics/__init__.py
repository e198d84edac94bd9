"""Arrays in, numbers out. Nothing here needs a model or torch."""
