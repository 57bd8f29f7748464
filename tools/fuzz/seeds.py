"""Writes the fuzzers' seeds, all from the project's own models: `python -m tools.fuzz.seeds FOLDER`."""

import contextlib
import io
import sys
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import pytest
from flatbuffers import flexbuffers

from iree_core.compiler.pipeline import compile_module
from iree_core.vm.module_format import write_module
from tests.flex.examples import CHECKPOINTS, load_answers
from tests.flex.examples import EXAMPLES as FLEX_EXAMPLES
from tests.generation import test_sandbox
from tests.support import bundles, language_models
from tests.support.builder import ModelBuilder
from tests.support.flex import example_model, flex_options
from tests.support.modules import Compiled
from tests.support.operator_examples import EXAMPLES, Example
from tests.support.random_graphs import random_case
from tests.support.random_idioms import OPERATORS
from tflite_shim.file.reader import read_model
from tflite_shim.importer.entry import Request, import_entry
from tflite_shim.importer.registry import converters

ROOT = Path(__file__).parents[2]
TESTS = (
    "operators",
    "compiler/passes",
    "compiler/schedule",
    "file/test_constants.py",
    "flex/test_lists.py",
    "flex/test_mediapipe.py",
)
LARGEST_SEED = 20_000
MODULE_SEEDS = 60
RANDOM_GRAPHS = 1000
OPTIONS = ({"size": 3, "scale": 0.5, "name": "text", "on": True}, {"list": [1, [2.0, None]], "map": {"a": b"blob"}})


def example_models() -> list[bytes]:
    return [Example(name, dtype).build()[0] for name in EXAMPLES for dtype in converters()[name].types or ["float32"]]


def flex_models() -> list[bytes]:
    answers = load_answers()
    return [example_model(example, answers[key])[0] for key, example in FLEX_EXAMPLES.items()]


def tested_models() -> list[bytes]:
    """The models that the tests build. Each test stops where it would start compiling."""
    models, build = [], ModelBuilder.build

    def recording_build(builder, **options):
        models.append(build(builder, **options))
        return models[-1]

    with (
        mock.patch.object(ModelBuilder, "build", recording_build),
        mock.patch.object(Compiled, "__init__", lambda *_, **__: pytest.skip()),
    ):
        pytest.main(["-qq", "--tb=no", "--no-summary", *(str(ROOT / "tests" / path) for path in TESTS)])
    return models


def modules(models: list[bytes]) -> list[bytes]:
    found = [(ROOT / "tests/vm/version_1.vmmodule").read_bytes()]
    for data in models[:: len(models) // MODULE_SEEDS]:
        with contextlib.suppress(ValueError, RuntimeError), io.BytesIO() as stream:
            write_module(compile_module([import_entry(read_model(data), Request())], None), stream)
            found.append(stream.getvalue())
    return found


def small_bundles() -> list[bytes]:
    """Their models are mere heads, so that most changes fall on directories and metadata."""
    model, design = b"\0\0\0\0TFL3", language_models.Design(("ring", "recurrent", "cache"))
    metadata = language_models.llm_metadata(stops=["<end>\n", [2]], sampling=(2, 40, 0.9, 0.7))
    sections = [
        (bundles.LLM_METADATA, metadata),
        (bundles.EXECUTOR_METADATA, design.executor_metadata()),
        (bundles.HUGGING_FACE, bundles.compressed_tokenizer("{}")),
        (bundles.MODEL, model, "embedder"),
    ]
    language = bundles.litertlm(sections, block=384)
    files = {"a.tflite": model, "METADATA": metadata, "more/b": bundles.task({"c": model}), "d.litertlm": language}
    return [language, bundles.task(files, padding=2), bundles.task(files, zipfile.ZIP_DEFLATED)]


def main(folder: Path) -> None:
    models = [(ROOT / "models/digits.tflite").read_bytes(), *example_models(), *tested_models()]
    models += [random_case(seed, OPERATORS).model for seed in range(RANDOM_GRAPHS)]
    seeds = {"model": models, "module": modules(models), "flexbuffer": [bytes(flexbuffers.Dumps(o)) for o in OPTIONS]}
    seeds["model"] += flex_models()
    seeds["attributes"] = [flex_options(each.name, **each.attributes) for each in FLEX_EXAMPLES.values()]
    seeds["checkpoint"] = [path.read_bytes() for path in CHECKPOINTS.iterdir()]
    seeds["bundle"] = small_bundles()
    seeds["template"] = [source.encode() for source in test_sandbox.USUAL]
    for kind, contents in seeds.items():
        (folder / kind).mkdir(parents=True)
        for content in contents:
            if len(content) <= LARGEST_SEED:
                (folder / kind / f"{zlib.crc32(content):08x}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
