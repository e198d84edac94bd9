"""The configuration of a run: settings, methods, overrides from flags, and where each setting applies."""
