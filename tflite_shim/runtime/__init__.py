"""What stands behind an `Interpreter`. Only `compilation` imports the compiler, and only on a cache miss."""
