"""Tells PyInstaller what it cannot see in the import statements."""

from PyInstaller.utils.hooks import collect_submodules

from tflite_shim.api.aliases import MODULES

# Converters, lowerings and NumPy kernels are imported by name, as are the aliases. C imports cffi's back end.
hiddenimports = [
    *collect_submodules("iree_core", filter=lambda name: not name.endswith(".native.build")),
    *collect_submodules("tflite_shim.importer"),
    *MODULES.values(),
    "_cffi_backend",
]
# The cache's keys come from the sources.
module_collection_mode = {"tflite_shim": "pyz+py", "iree_core": "pyz+py"}
