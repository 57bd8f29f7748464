"""Kernels that slide a window over each channel on its own: depthwise convolutions and pools."""
