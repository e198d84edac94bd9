"""From files to labelled views and pairs. Importable without torch."""
