"""Turns elementwise nodes into programs, and dispatches those that stand alone."""
