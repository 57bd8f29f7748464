"""Turns elementwise nodes into recipes, and dispatches those that stand alone."""
