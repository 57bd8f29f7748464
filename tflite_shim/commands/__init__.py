"""The command line, and all that only serves it and its Python twins."""
