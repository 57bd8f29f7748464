"""NumPy kernels. Integer results equal those of TFLite's reference kernels bit for bit."""
