"""Layers that work on images in float16. `kernels/half_images.py` says how those are scaled."""
