"""Save and Restore. `tools/record_flex_answers.py` made the stored files, and had TensorFlow read ours."""

import os
import pickle
import shutil
import stat

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from iree_core.vmla.checkpoints import files
from tests.flex.examples import CHECKPOINTED, CHECKPOINTS
from tests.support.builder import ModelBuilder
from tests.support.flex import flex, flex_variable
from tests.support.systems import needs_modes, not_on_windows
from tflite_shim import Interpreter
from tflite_shim.commands.cli import main
from tflite_shim.commands.comparison.cases import plan_cases

FORMATS = {"slices": (".ckpt", [".ckpt"]), "bundle": ("", [".index", ".data-00000-of-00001"])}
VARIABLES = {"kernel": (2, 3), "bias": (3,), "step": ()}


def names(g, *strings):
    return g.constant(np.array(strings, object))


def variables(g, kind):
    if kind == "flex":
        return [flex_variable(g, name, shape) for name, shape in VARIABLES.items()]
    return [g.op("VAR_HANDLE", [], g.tensor((), "resource"), shared_name=name) for name in VARIABLES]


def read(g, kind, handles):
    if kind == "flex":
        return [flex(g, "ReadVariableOp", [handle]) for handle in handles]
    return [g.op("READ_VARIABLE", [h], g.tensor(shape)) for h, shape in zip(handles, VARIABLES.values(), strict=True)]


def assign(g, kind, handle, value):
    return (
        flex(g, "AssignVariableOp", [handle, value], [])
        if kind == "flex"
        else g.op("ASSIGN_VARIABLE", [handle, value], [])
    )


def trainer(form="slices", kind="builtin", path_of=lambda g: g.input((), "string", name="path")):
    """As TensorFlow converts them, the restored tensors have no rank, and each is assigned before the next is read."""
    b = ModelBuilder()
    step, save, restore = b.subgraph(), b.subgraph(), b.subgraph()
    start = b.subgraph()
    for handle, shape in zip(variables(start, kind), VARIABLES.values(), strict=True):
        assign(start, kind, handle, start.constant(np.zeros(shape, np.float32)))
    for g in (b, step, save, restore):
        g.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    b.output(*read(b, kind, variables(b, kind)))
    b.signature("read", outputs=dict(zip(VARIABLES, b.graph.outputs, strict=True)))

    handles, amount = variables(step, kind), step.input((), name="amount")
    for handle, value, shape in zip(handles, read(step, kind, handles), VARIABLES.values(), strict=True):
        assign(step, kind, handle, step.op("ADD", [value, amount], step.tensor(shape)))
    step.output(amount)
    step.signature("step")

    path, values = path_of(save), read(save, kind, variables(save, kind))
    slices = [names(save, *[b""] * len(VARIABLES))] * (form == "bundle")
    flex(save, "SaveV2" if slices else "Save", [path, names(save, *VARIABLES), *slices, *values], [])
    save.output(save.op("NEG", [save.op("NEG", [save.constant(1.0)], save.tensor())], save.tensor()))
    save.signature("save")

    path = path_of(restore)
    for name, handle in zip(VARIABLES, variables(restore, kind), strict=True):
        operands = [path, names(restore, name), *[names(restore, b"")] * (form == "bundle")]
        assign(restore, kind, handle, flex(restore, "RestoreV2" if form == "bundle" else "Restore", operands))
    restore.output(restore.constant(0))
    restore.signature("restore")
    return Interpreter(model_content=b.build())


def call(interpreter, signature, path):
    interpreter.get_signature_runner(signature)(path=np.array(os.fsencode(path), object))


def step(interpreter, amount):
    interpreter.get_signature_runner("step")(amount=np.array(amount, np.float32))


def assert_holds(interpreter, value):
    held = interpreter.get_signature_runner("read")()
    for name, shape in VARIABLES.items():
        assert_array_equal(held[name], np.full(shape, value, np.float32), strict=True)


@pytest.mark.parametrize("writer", ["tensorflow", "ours"])
@pytest.mark.parametrize("form", FORMATS)
def test_stored_checkpoints_open(form, writer):
    b = ModelBuilder()
    path = b.input((), "string", name="path")
    operands = [path, names(b, *CHECKPOINTED), names(b, *[b""] * len(CHECKPOINTED))]
    b.output(*flex(b, "RestoreV2", operands, [tensor.dtype for tensor in CHECKPOINTED.values()]))
    b.signature()
    runner = Interpreter(model_content=b.build()).get_signature_runner()
    restored = runner(path=np.array(os.fsencode(CHECKPOINTS / (writer + FORMATS[form][0]))))
    for index, expected in zip(b.graph.outputs, CHECKPOINTED.values(), strict=True):
        assert_array_equal(restored[f"t{index}"], expected, strict=True)


@pytest.mark.parametrize("form", FORMATS)
def test_we_write_the_bytes_that_tensorflow_has_read(form, tmp_path):
    ending, suffixes = FORMATS[form]
    (files.save_bundle if form == "bundle" else files.save_slices)(
        os.fsencode(tmp_path / f"ours{ending}"), CHECKPOINTED
    )
    written = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert written == {f"ours{suffix}": (CHECKPOINTS / f"ours{suffix}").read_bytes() for suffix in suffixes}


@pytest.mark.parametrize("kind", ["builtin", "flex"])
@pytest.mark.parametrize("form", FORMATS)
def test_training_resumes_in_another_interpreter(form, kind, tmp_path):
    first, second, path = trainer(form, kind), trainer(form, kind), tmp_path / "naïve [model].ckpt"
    for amount in (1, 2):
        step(first, amount)
        call(first, "save", path)
    call(second, "restore", path)
    step(second, 4)
    assert_holds(second, 7)
    assert len(os.listdir(tmp_path)) == len(FORMATS[form][1])


@pytest.mark.parametrize("form", FORMATS)
def test_any_damage_is_refused_or_harmless_and_leaves_the_variables(form, tmp_path):
    interpreter, path = trainer(form), tmp_path / "model"
    step(interpreter, 1)
    call(interpreter, "save", path)
    step(interpreter, 1)
    refused = 0
    for file in list(tmp_path.iterdir()):
        whole = file.read_bytes()
        flipped = [whole[:n] + bytes([whole[n] ^ 0x41]) + whole[n + 1 :] for n in range(len(whole))]
        for damaged in [*flipped, *(whole[:n] for n in range(0, len(whole), 7))]:
            file.write_bytes(damaged)
            try:
                call(interpreter, "restore", path)
            except RuntimeError as error:
                assert f"Cannot restore the checkpoint {str(path)!r}: " in str(error)
                assert_holds(interpreter, 2)
                refused += 1
            else:  # Only padding, and a block that nobody reads.
                assert_holds(interpreter, 1)
                step(interpreter, 1)
        file.write_bytes(whole)
    assert refused > 150


@pytest.mark.parametrize("kind", ["builtin", "flex"])
@pytest.mark.parametrize(
    "last, message",
    [
        ({}, "it has no tensor b'step'"),
        ({b"step": np.zeros(1, "f4")}, r"its tensor b'step' is float32\[1\], expected float32\[\]"),
        ({b"step": np.zeros((), "i4")}, r"its tensor b'step' is int32\[\], expected float32\[\]"),
    ],
)
def test_a_checkpoint_of_another_model_changes_no_variable(kind, last, message, tmp_path):
    tensors = {b"kernel": np.ones((2, 3), "f4"), b"bias": np.ones(3, "f4"), **last}
    files.save_slices(os.fsencode(tmp_path / "other"), tensors)
    interpreter = trainer(kind=kind)
    with pytest.raises(RuntimeError, match=message):
        call(interpreter, "restore", tmp_path / "other")
    assert_holds(interpreter, 0)


@pytest.mark.parametrize("signature", ["save", "restore"])
@pytest.mark.parametrize(
    "path, message",
    [
        ("missing/model", "No such file or directory"),
        ("folder", "it is not a regular file"),
        pytest.param("pipe", "it is not a regular file", marks=not_on_windows("pipes in folders")),
        ("", "the path names no file"),
        ("a\0b", "null"),
    ],
)
def test_a_bad_path_names_its_fault(signature, path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("folder")
    getattr(os, "mkfifo", os.mkdir)("pipe")
    with pytest.raises(RuntimeError, match=f"Cannot {signature} the checkpoint .*{message}"):
        call(trainer(), signature, path)
    assert sorted(os.listdir()) == ["folder", "pipe"]


@pytest.mark.parametrize("form, moves", [("slices", 1), ("bundle", 4)])
def test_an_interrupted_save_leaves_a_whole_checkpoint(form, moves, tmp_path, monkeypatch):
    saver, reader, replace = trainer(form), trainer(form), os.replace
    for allowed in range(moves):
        path, left = tmp_path / str(allowed) / "model", iter(range(allowed))
        path.parent.mkdir()
        call(saver, "save", path)
        step(saver, 1)

        def failing_replace(source, target, left=left, **folders):
            if next(left, None) is None:
                raise OSError(28, "No space left on device")
            replace(source, target, **folders)

        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="No space left"):
            patch.setattr(os, "replace", failing_replace)
            call(saver, "save", path)
        call(reader, "restore", path)
        assert_holds(reader, allowed + (allowed >= 2))
        assert not any(name.startswith(".") for name in os.listdir(path.parent))
        call(saver, "save", path)
        assert len(os.listdir(path.parent)) == len(FORMATS[form][1])


@needs_modes
def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    shutil.copy(CHECKPOINTS / "ours.ckpt", tmp_path / "private")
    (tmp_path / "private").chmod(0o600)
    (tmp_path / "latest").symlink_to("private")
    call(trainer(), "save", tmp_path / "latest")
    call(trainer(), "restore", tmp_path / "private")
    assert (tmp_path / "latest").is_symlink()
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


def with_contents(g):
    g.graph.inputs.append(g.constant(np.array(b"chosen", object), name="path"))
    return g.graph.inputs[-1]


def beside_an_input(make):
    return lambda g: make(g, g.input((), "string", name="path"), g.constant(np.array(b"chosen", object)))


@pytest.mark.parametrize("signature", ["save", "restore"])
@pytest.mark.parametrize(
    "path_of",
    [
        with_contents,
        beside_an_input(lambda g, given, own: own),
        beside_an_input(lambda g, given, own: flex(g, "StringJoin", [given, own], "string")),
        beside_an_input(lambda g, given, own: flex(g, "Substr", [given, g.constant(0), g.constant(2)], "string")),
        beside_an_input(lambda g, given, own: flex(g, "SelectV2", [g.constant(False), given, own], "string")),
    ],
)
def test_a_model_cannot_choose_a_path(signature, path_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    interpreter = trainer(path_of=path_of)
    with pytest.raises(RuntimeError, match="its path is not an input"):
        call(interpreter, signature, "given")
    assert os.listdir() == []
    assert_holds(interpreter, 0)


def test_reading_an_intermediate_never_saves_again(tmp_path):
    b = ModelBuilder()
    path, negated = b.input((), "string"), b.op("NEG", [b.input((2,))], b.tensor((2,)))
    flex(b, "Save", [path, names(b, "x"), negated], [])
    b.output(b.op("NEG", [negated], b.tensor((2,))))
    interpreter = Interpreter(model_content=b.build())
    interpreter.allocate_tensors()
    interpreter.set_tensor(path, np.array(os.fsencode(tmp_path / "model")))
    interpreter.invoke()
    (tmp_path / "model").unlink()
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        interpreter.get_tensor(negated)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("model", ["model.tflite", "model.tfsm"])
def test_the_commands_make_up_no_path(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").write_bytes(trainer()._interpreter.program.content())
    assert main(["compile", "model.tflite", "-o", "model.tfsm"]) == 0
    assert main(["run", model, "--signature", "save"]) != 0
    assert "the path names no file" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["model.tflite", "model.tfsm"]


def test_a_comparison_leaves_out_saving_and_restoring():
    assert {case.ports.signature for case in plan_cases(trainer(), (), (), 1, 0, None)} == {"read", "step"}


@pytest.mark.parametrize("kind", ["builtin", "flex"])
def test_a_pickle_carries_what_was_learnt(kind):
    interpreter = trainer(kind=kind)
    step(interpreter, 2)
    copy = pickle.loads(pickle.dumps(interpreter))
    step(copy, 1)
    assert_holds(copy, 3)
    assert_holds(interpreter, 2)
