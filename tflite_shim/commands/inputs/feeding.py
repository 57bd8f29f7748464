"""Turns what was opened into the values of a model's inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from iree_core.dtypes import Array
from iree_core.tuples import NamedTuple
from tflite_shim.commands.families import families
from tflite_shim.commands.inputs.audio import read_audio
from tflite_shim.commands.inputs.files import Name, Opened, Source, open_sources
from tflite_shim.commands.inputs.images import Decoded, Picture, PictureReader
from tflite_shim.commands.inputs.ports import Ports
from tflite_shim.commands.inputs.wav import Wav
from tflite_shim.commands.notes import Notes
from tflite_shim.file.metadata.records import TensorMetadata

_MOST_FILE_NOTES = 4


class Preprocessing(NamedTuple):
    """What the user asked for, which overrides the metadata."""

    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    sample_rate: int | None = None
    seed: int = 0

    @staticmethod
    def of(
        mean: float | Sequence[float] | None, std: float | Sequence[float] | None, sample_rate: int | None, seed: int
    ) -> Preprocessing:
        means, stds = (None if each is None else np.ravel(each).astype(float).tolist() for each in (mean, std))
        return Preprocessing(means, stds, sample_rate, seed)


class Feed(NamedTuple):
    """A value for each input. `given` are the positions of those that are not seeded."""

    values: list[Array]
    pictures: dict[int, Picture]
    given: list[int]


class Feeder:
    """`metadata` is that of the inputs, by tensor index. Several threads may use a feeder at once."""

    def __init__(
        self,
        ports: Ports,
        metadata: Mapping[int, TensorMetadata],
        preprocessing: Preprocessing,
        note: Callable[[str], None],
    ) -> None:
        self._ports, self._preprocessing = ports, preprocessing
        self._metadata = [metadata.get(details["index"], TensorMetadata()) for details in ports.inputs]
        self._note, self._note_on_file = Notes(note), Notes(note, _MOST_FILE_NOTES)
        self._picture_readers: dict[int, PictureReader] = {}

    def open(self, sources: Sequence[tuple[Name, Source]]) -> dict[int, Opened]:
        return open_sources(sources, self._ports, self._note_on_file)

    def feed(self, opened: Mapping[int, Opened]) -> Feed:
        arrays, pictures, inputs = dict[int, Array](), dict[int, Picture](), self._ports.inputs
        for position, value in opened.items():
            if isinstance(value, Decoded):
                arrays[position], pictures[position] = self._picture_reader(position).read(value)
            elif isinstance(value, Wav):
                rate = self._preprocessing.sample_rate
                arrays[position] = read_audio(
                    value, inputs[position], self._metadata[position], rate, self._note_on_file
                )
            else:
                arrays[position] = value
        seeded = [each["name"] for position, each in enumerate(inputs) if position not in arrays]
        if not seeded:
            return Feed(
                [self._ports.fitted(position, arrays[position]) for position in range(len(inputs))], pictures, [*arrays]
            )
        if arrays:
            names = ", ".join(name for name, _ in families(seeded, str, lambda _: None))
            self._note(f"no file was given for {names}, so seeded values are used")
        return Feed(self._ports.feeds(np.random.default_rng(self._preprocessing.seed), arrays), pictures, [*arrays])

    def _picture_reader(self, position: int) -> PictureReader:
        if position not in self._picture_readers:
            details, (mean, std, *_) = self._ports.inputs[position], self._preprocessing
            self._picture_readers[position] = PictureReader(details, self._metadata[position], mean, std, self._note)
        return self._picture_readers[position]
