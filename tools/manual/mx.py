"""An empty module for mkdocstrings to load, which `extension.py` then fills."""
