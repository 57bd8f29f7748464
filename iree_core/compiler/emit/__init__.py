"""Emits VM functions for scheduled graphs, and C for VM modules."""
