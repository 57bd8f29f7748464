"""The NumPy back end: the definition of each operator, and the VM module that runs it."""
