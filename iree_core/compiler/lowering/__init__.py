"""Chooses kernels, packs weights and records dispatches for each family of operators."""
