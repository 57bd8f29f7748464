"""Makes unmodified programs find this package under TFLite's names.

Each process under `tflite-shim exec`, and the build of the stand-in packages, runs this file by its path. So it
imports only the standard library, and the rest of this package loads when a program asks for TFLite.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False  # Importing `typing` would add milliseconds to the start of each of those processes.
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

# Each module of TFLite's that we replace, and ours.
MODULES = {
    "tflite_runtime.interpreter": "tflite_shim.interpreter",
    "ai_edge_litert.interpreter": "tflite_shim.interpreter",
    "ai_edge_litert.compiled_model": "tflite_shim.compiled_model",
    "ai_edge_litert.tensor_buffer": "tflite_shim.tensor_buffer",
    "ai_edge_litert.options": "tflite_shim.options",
    "ai_edge_litert.cpu_options": "tflite_shim.cpu_options",
    "ai_edge_litert.cpu_kernel_mode": "tflite_shim.cpu_kernel_mode",
    "ai_edge_litert.hardware_accelerator": "tflite_shim.hardware_accelerator",
    "ai_edge_litert.environment": "tflite_shim.environment",
    "ai_edge_litert.pywrap_genai_ops": "tflite_shim.api.pywrap_genai_ops",
    "ai_edge_litert.gpu_options": "tflite_shim.api.accelerator_options",
    "ai_edge_litert.qualcomm_options": "tflite_shim.api.accelerator_options",
    "ai_edge_litert.intel_openvino_options": "tflite_shim.api.accelerator_options",
    "tensorflow.lite.python.interpreter": "tflite_shim.interpreter",
}
# The releases whose API we follow.
VERSIONS = {"tflite_runtime": "2.14.0", "ai_edge_litert": "2.4.1", "tensorflow": "2.21.0"}
# The names that TensorFlow's public packages take from its interpreter module.
_TENSORFLOW_INTERPRETER = "tensorflow.lite.python.interpreter"
_REEXPORTS = {"tensorflow.lite": ("Interpreter",), "tensorflow.lite.experimental": ("OpResolverType", "load_delegate")}
_PARENTS = {*_REEXPORTS, *(name.rsplit(".", depth)[0] for name in MODULES for depth in range(1, name.count(".") + 1))}


def install(*, as_tensorflow: bool = False) -> None:
    """Makes the modules of `tflite_runtime` and `ai_edge_litert` that we replace resolve to us, in this process.

    `as_tensorflow` also provides `tf.lite`. It is optional because an empty `tensorflow` misleads packages that take
    its presence to mean all of TensorFlow.
    """
    packages = {package for package in VERSIONS if as_tensorflow or package != "tensorflow"}
    # Under `exec` an earlier finder comes from another run of this file, so its class is not ours.
    for earlier in [finder for finder in sys.meta_path if hasattr(finder, "aliased_packages")]:
        packages |= vars(earlier)["aliased_packages"]
        sys.meta_path.remove(earlier)
    finder = _AliasFinder(packages)
    sys.meta_path.insert(0, finder)
    for hidden in [package for package in packages if sys.modules.get(package, True) is None]:
        del sys.modules[hidden]
    for name in finder.modules.keys() & sys.modules.keys():
        del sys.modules[name]
        importlib.import_module(name)
    if as_tensorflow:
        for package in _REEXPORTS.keys() & sys.modules.keys():
            for attribute in _REEXPORTS[package]:
                setattr(sys.modules[package], attribute, _reexport(attribute))


def stand_in_for(package: str) -> None:
    """Has a package that holds only our aliases say what to do about anything else that is asked of it."""
    vars(sys.modules[package])["__getattr__"] = lambda attribute: _package_attribute(package, attribute)
    sys.meta_path.append(_LackingModules(package))


class _LackingModules:
    """A finder that comes after those that could find anything."""

    def __init__(self, package: str) -> None:
        self._package = package

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        # A program that only asks whether the module exists, with `importlib.util.find_spec`, must get None.
        if name.rpartition(".")[0] == self._package and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            # With a `name`, `from package import module` would replace this error with a bare one.
            raise ModuleNotFoundError(f"No module named {name!r}. {_advice(name)}")


class _AliasFinder:
    """Where a package is really installed, the rest of it keeps working. Otherwise an empty one holds the aliases."""

    def __init__(self, packages: set[str]) -> None:
        self.aliased_packages = packages
        self.modules = {name: ours for name, ours in MODULES.items() if name.partition(".")[0] in packages}
        self._parents = {name for name in _PARENTS if name.partition(".")[0] in packages}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self.modules:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if name not in self._parents:
            return None
        return self._installed(name, path) or ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self.modules:
            sys.modules[name] = _import_ours(name)  # An import gives whatever it then finds here.
            return
        stand_in_for(name)
        if name in VERSIONS:
            vars(module)["__version__"] = VERSIONS[name]

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        """Tells `importlib.metadata` of the packages that are not really installed."""
        if context.path is not sys.path:  # The question is what some folder holds, as when pip asks.
            return
        from importlib.metadata import distributions

        wanted = (context.name or "").lower().replace("-", "_").replace(".", "_")
        for package in sorted(self.aliased_packages):
            if wanted in ("", package) and not any(distributions(name=package, path=list(sys.path))):
                yield _distribution(package)

    def _installed(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        later = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        try:
            return next(filter(None, (finder.find_spec(name, path) for finder in later)), None)
        except ImportError:
            return None


def _package_attribute(package: str, attribute: str) -> object:
    if attribute in _REEXPORTS.get(package, ()):
        return _reexport(attribute)
    if (name := f"{package}.{attribute}") in MODULES or name in _PARENTS:
        return importlib.import_module(name)
    raise AttributeError(f"module {package!r} has no attribute {attribute!r}. {_advice(name)}")


def _advice(name: str) -> str:
    package = name.partition(".")[0]
    real, option = package.replace("_", "-"), " --as-tensorflow" * (package == "tensorflow")
    return (
        f"Here {package} is tflite-shim, which only runs models. To use {name} as well, install the real {real} in "
        f"place of any stand-in, and start the program with `tflite-shim exec{option}` or call tflite_shim.install()."
    )


def _reexport(attribute: str) -> object:
    return getattr(_import_ours(_TENSORFLOW_INTERPRETER), attribute)


def _import_ours(alias: str) -> ModuleType:
    try:
        return importlib.import_module(MODULES[alias])
    except ModuleNotFoundError as error:
        if error.name != "tflite_shim":
            raise
        cause = f"{alias} is an alias under `tflite-shim exec`, but tflite-shim is not installed for {sys.executable}"
        raise ImportError(f"{cause}. Install it there too.", name=alias) from None


def _distribution(package: str) -> Distribution:
    from importlib.metadata import Distribution
    from pathlib import Path

    fields = {
        "Metadata-Version": "2.1",
        "Name": package.replace("_", "-"),
        "Version": VERSIONS[package],
        "Summary": "Not installed: an alias of tflite-shim in this process",
    }
    files = {"METADATA": "".join(f"{field}: {text}\n" for field, text in fields.items()), "top_level.txt": package}

    class Alias(Distribution):
        def read_text(self, filename: str) -> str | None:
            return files.get(filename)

        def locate_file(self, path: object) -> Path:
            return Path(__file__).parents[2] / str(path)

    return Alias()
