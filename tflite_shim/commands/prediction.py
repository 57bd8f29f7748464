"""Runs a model on files, arrays and pictures, and says what it found."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
import warnings
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from iree_core.dtypes import Array
from tflite_shim.commands.errors import USER_ERRORS, error_text
from tflite_shim.commands.inputs.datasets import Dataset, Inputs, Sample, gather
from tflite_shim.commands.inputs.feeding import Preprocessing
from tflite_shim.commands.inputs.files import Opened
from tflite_shim.commands.inputs.labels import LabelSource, labels_from
from tflite_shim.commands.inputs.ports import PerInput, one_set_of_shapes
from tflite_shim.commands.notes import Notes
from tflite_shim.commands.plain import plain, shown_fields
from tflite_shim.commands.results import drawing
from tflite_shim.commands.results.evidence import Output, Query, Scene
from tflite_shim.commands.results.interpretation import interpret
from tflite_shim.commands.results.records import Choice, Classes, Result
from tflite_shim.commands.streaming import in_threads
from tflite_shim.commands.subject import Subject


@dataclass(frozen=True)
class Prediction:
    """What a model found in one sample. One with an `error` has nothing else."""

    input: str
    results: Sequence[Result] = ()
    error: str | None = None
    tensors: Sequence[Output] = field(default=(), repr=False)
    scene: Scene | None = field(default=None, repr=False)

    @property
    def top(self) -> list[list[Choice]] | None:
        """The rows of the first classes."""
        return next((result.rows for result in self.results if isinstance(result, Classes)), None)

    @property
    def outputs(self) -> dict[str, Array]:
        """As the model stores them, by name."""
        return {output.name: output.stored for output in self.tensors}

    def as_json(self, *, all_values: bool = False) -> dict[str, Any]:
        """What `run --json` prints. Unless `all_values`, the huge tensors behind boxes and pictures have no values."""
        if self.error is not None:
            return {"input": self.input, "error": self.error}
        explained = {name for result in self.results if not isinstance(result, Classes) for name in result.outputs}
        outputs = [
            {
                "name": output.name,
                "dtype": output.type_name,
                "shape": output.stored.shape,
                "scale": output.quantization[0],
                "zero_point": output.quantization[1],
                "values": output.stored if all_values or output.name not in explained else None,
            }
            for output in self.tensors
        ]
        results = [{"kind": result.kind, **shown_fields(result)} for result in self.results]
        return dict(plain({"input": self.input, "results": results, "top": self.top, "outputs": outputs}))

    def draw(self) -> Image.Image:
        """The input with its boxes or masks, or else the output picture."""
        if self.scene is None:
            raise ValueError(self.error)
        return drawing.draw(self.results, self.scene)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=1)


class Predictor:
    """Loads a model once, and is then a function that gives what `tflite-shim run` gives. The options are its flags.

    Threads may share one, and it can be pickled for other processes. `note` gets what the command prints as notes.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        signature: str | None = None,
        shape: Sequence[int] | PerInput[Sequence[int]] = (),
        num_threads: int = 1,
        precision: str | None = None,
        seed: int = 0,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        sample_rate: int | None = None,
        labels: LabelSource | None = None,
        label_offset: int | None = None,
        top: int | None = None,
        threshold: float | None = None,
        kind: str | None = None,
        for_drawing: bool = False,
        note: Callable[[str], None] = _warn,
    ) -> None:
        query = Query(kind, labels_from(labels), label_offset, top, threshold, for_drawing, note)
        preprocessing, shapes = Preprocessing.of(mean, std, sample_rate, seed), one_set_of_shapes(shape)
        subject = Subject.load(
            os.fspath(model), signature, shapes, preprocessing, note, num_threads=num_threads, precision=precision
        )
        self.__setstate__((subject, query))

    def __getstate__(self) -> tuple[Subject, Query]:
        return self._subject, dataclasses.replace(self._query, note=self._subject.note)

    def __setstate__(self, state: tuple[Subject, Query]) -> None:
        self._subject, query = state
        self._query, self._running = dataclasses.replace(query, note=Notes(query.note)), threading.Lock()

    def __call__(self, inputs: Inputs = ()) -> Prediction:
        """One invoke, on a path, an array or a PIL image; or on one for each input, in a list or by name."""
        samples = self.samples(inputs, split_batches=False)
        if samples.is_many:
            raise ValueError(f"these are {len(samples)} samples, and a call takes one; `each` takes many")
        (sample,) = samples
        return self._predict(sample, self._subject.feeder.open(sample.sources))

    def each(self, inputs: Inputs) -> Generator[Prediction]:
        """A prediction for each sample of a folder, a list or a stack, in order. A damaged file's has an `error`."""
        samples = iter(self.samples(inputs))
        for sample in samples:  # What goes wrong with the first that can be opened is a mistake in the options.
            yield (first := self._attempt(sample, tolerated=()))
            if first.error is None:
                break
        with contextlib.closing(in_threads(lambda share: list(map(self._attempt, share)), samples)) as rest:
            yield from rest

    def samples(self, inputs: Inputs, *, split_batches: bool = True) -> Dataset:
        """What `each` would work through. It has a length, and may be passed on as `inputs`."""
        return (
            inputs if isinstance(inputs, Dataset) else gather(inputs, self._subject.ports, split_batches=split_batches)
        )

    def _attempt(self, sample: Sample, tolerated: tuple[type[Exception], ...] = USER_ERRORS) -> Prediction:
        try:
            opened = self._subject.feeder.open(sample.sources)
        except USER_ERRORS as error:
            return Prediction(sample.name, error=error_text(error))
        try:
            return self._predict(sample, opened)
        except tolerated as error:
            return Prediction(sample.name, error=error_text(error))

    def _predict(self, sample: Sample, opened: dict[int, Opened]) -> Prediction:
        subject = self._subject
        feed = subject.feeder.feed(opened)
        with self._running:
            values = subject.driver.run(subject.invocation(feed)) or []
        outputs, scene = subject.evidence(feed, values)
        return Prediction(sample.name, interpret(outputs, scene, self._query), None, outputs, scene)
