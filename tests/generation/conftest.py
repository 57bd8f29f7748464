import itertools

import pytest

from tests.support.language_models import Design
from tflite_shim.generation import LanguageModel
from tflite_shim.generation.running.steps import ModelStep


@pytest.fixture
def saved(tmp_path):
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"{next(numbers)}.litertlm"
        path.write_bytes(content)
        return path

    return save


@pytest.fixture
def load(saved):
    return lambda design=None, **options: LanguageModel(saved((design or Design()).bundle(**options)), 1)


@pytest.fixture
def steps(monkeypatch):
    """The length of each step that has run, and how many tokens it read."""
    found, run = [], ModelStep.run

    def recording(step, tokens, start):
        found.append((step.length, len(tokens)))
        run(step, tokens, start)

    monkeypatch.setattr(ModelStep, "run", recording)
    return found
