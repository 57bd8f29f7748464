"""Writes what tests/export/test_stored_modules.py holds this version to: `python -m tools.store_modules`.

That is the NumPy kernels' signatures, and module files with LiteRT's results for them. A file that exists stands for
those that users have deployed, so it is kept unless --replace is given.
"""

import argparse
import inspect
import json
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from iree_core.compiler.registry import load_package
from iree_core.vmla.call import Kernel, registered_kernels
from tests.support import api_models, export_models
from tests.support.samples import sample
from tflite_shim.export import compile_to_file

FOLDER = Path(__file__).parents[1] / "tests/export/stored"
SIGNATURES = FOLDER / "vmla_kernels.json"
TARGETS = ("x86-64-v2", "aarch64")
# Each generation of files has a folder. Those of the first lack `tfl.portable`.
LINUX_ONLY, NEWEST = FOLDER, FOLDER / "portable"
FEEDS = {
    export_models.digits: [sample((3, 8, 8, 1), "float32")],
    export_models.distinct_squares: [np.float32([3, -1, 2, 1, -3])],
    export_models.growing_loop: [np.array(2, np.int32), np.float32([1, 2, 3])],
    api_models.accumulator: [np.float32([1, 2])],
}


def parameters(kernel: Kernel) -> list[str]:
    """As they are written after `call`, with "=" in place of any default."""
    _, *declared = inspect.signature(kernel).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in declared]
    bare = [each if each.default is each.empty else each.replace(default=...) for each in bare]
    return [name for name in str(inspect.Signature(bare))[1:-1].replace("=Ellipsis", "=").split(", ") if name]


def store_signatures(replace: bool) -> None:
    load_package("iree_core.vmla.kernels")
    pinned = {} if replace or not SIGNATURES.exists() else json.loads(SIGNATURES.read_text())
    signatures = {name: parameters(kernel) for name, kernel in registered_kernels().items()} | pinned
    lines = [f"  {json.dumps(name)}: {json.dumps(signatures[name])}" for name in sorted(signatures)]
    SIGNATURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def store_modules(name: str, content: bytes, feeds: list[np.ndarray]) -> None:
    results = export_models.run(Interpreter(model_content=content), *feeds)
    arrays = {f"input{i}": feed for i, feed in enumerate(feeds)} | {f"output{i}": x for i, x in enumerate(results)}
    np.savez(NEWEST / f"{name}.npz", **arrays)
    with tempfile.TemporaryDirectory() as folder:
        (model := Path(folder, "model.tflite")).write_bytes(content)
        for target in TARGETS:
            compile_to_file(model, NEWEST / f"{name}.{target}.tfsm", target=target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="give up compatibility with the stored files")
    replace = parser.parse_args().replace
    NEWEST.mkdir(parents=True, exist_ok=True)
    store_signatures(replace)
    for model, feeds in FEEDS.items():
        if replace or not (NEWEST / f"{model.__name__}.npz").exists():
            store_modules(model.__name__, model(), feeds)


if __name__ == "__main__":
    main()
