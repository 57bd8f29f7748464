"""Reads `.litertlm` bundles and zip archives, such as `.task` bundles. `file/paths.py` is the way in."""
