"""Studies: every combination of some settings, over several seeds. The built-in ones are the TOML files here."""
