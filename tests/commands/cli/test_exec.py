"""`exec` replaces its process, so each case runs the real command."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import venv

import pytest

from tests.support.faults import three_layers

OURS = "tflite_shim.interpreter"
PROBE = "from ai_edge_litert.interpreter import Interpreter; print(Interpreter.__module__)"


@pytest.fixture
def write(tmp_path):
    def write_file(name, source, mode=0o644):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source))
        path.chmod(mode)

    return write_file


@pytest.fixture
def execute(tmp_path):
    def run(*arguments, status=0, **variables):
        command = [sys.executable, "-m", "tflite_shim", "exec", *map(str, arguments)]
        environment = {**os.environ, "PATH": f"{tmp_path}/bin:{os.defpath}", **variables}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return (done.stdout + (done.stderr if status else "")).strip()

    return run


@pytest.mark.parametrize("target", [["app/__main__.py"], ["app"], ["-m", "app"], ["--", "app"]], ids=" ".join)
def test_a_program_gets_its_arguments_and_neighbours_and_gives_its_status(execute, write, target):
    write("app/neighbour.py", "STATUS = 7")
    source = f"""
        import sys, tflite_runtime.interpreter as tflite
        from {"." if "-m" in target else ""}neighbour import STATUS
        print(__name__, tflite.__name__, *sys.argv[1:])
        sys.exit(STATUS)
    """
    write("app/__main__.py", source)
    assert execute(*target, "--help", "-m", "--", "x", status=7) == f"__main__ {OURS} --help -m -- x"


def test_every_kind_of_child_is_reached(execute, write):
    source = f"""
        import multiprocessing, os, subprocess, sys
        PROBE = {PROBE!r}
        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=exec, args=(PROBE,))
                child.start(), child.join()
            subprocess.run([sys.executable, "-I", "-c", PROBE])
            subprocess.run([sys.executable, "-c", PROBE], env={{**os.environ, "PYTHONPATH": "elsewhere"}})
            subprocess.run(["sh", "-c", 'cd / && "$0" -c "$1"', sys.executable, PROBE])
    """
    write("program.py", source)
    assert execute("program.py").split() == [OURS] * 6


@pytest.mark.parametrize(
    "name, target, source",
    [
        ("bin/serve", "serve", f"#!{sys.executable}\n{PROBE}"),
        ("start.sh", "start.sh", f'#!/bin/sh\n"{sys.executable}" -c "{PROBE}"'),
        ("script", "./script", f"#!/nowhere/python3\n{PROBE}"),
        ("script", "script", PROBE),
    ],
    ids=["on the PATH", "shell script", "another Python's script", "no shebang"],
)
def test_commands_run(execute, write, name, target, source):
    write("serve/__init__.py", "")  # A project's folder often has the name of its command.
    write(name, source, 0o755)
    assert execute(target) == OURS


@pytest.mark.parametrize("python", [sys.executable, os.path.basename(sys.executable)], ids=["by path", "by name"])
def test_python_is_a_command_too(execute, tmp_path, python):
    assert execute(python, "-c", PROBE, PATH=str(tmp_path)) == OURS


def test_a_command_has_the_usual_signals(execute):
    assert execute("sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE) == ""


def test_a_program_starts_as_it_would_without_us(execute, write, tmp_path):
    write("mine/sitecustomize.py", "OWNER = 'mine'")
    source = """
        import sys, sitecustomize
        print(sitecustomize.OWNER, [name for name in ("numpy", "tflite_shim") if name in sys.modules], sys.path)
    """
    write("program.py", source)
    variables = {"PYTHONPATH": str(tmp_path / "mine")}
    alone = subprocess.check_output([sys.executable, tmp_path / "program.py"], env=os.environ | variables, text=True)
    assert execute("program.py", **variables) == alone.strip() and alone.startswith("mine []")


def test_tensorflow_and_the_metadata_reach_a_child(execute):
    source = """
import importlib.metadata as metadata, tensorflow as tf
print(tf.lite.Interpreter.__module__, metadata.version("tflite-runtime"), metadata.version("tensorflow"))
"""
    assert execute("--as-tensorflow", "env", sys.executable, "-c", source) == f"{OURS} 2.14.0 2.21.0"


def test_another_environment_works_but_never_runs_its_own_tflite(execute, write, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    write("ai_edge_litert/__init__.py", "")
    write("ai_edge_litert/interpreter.py", "class Interpreter: pass")
    printed = execute("other/bin/python", "-uc", f"print('started'); {PROBE}", status=1, PYTHONPATH="")
    assert printed.startswith("started\n") and f"not installed for {tmp_path}/other/bin/python" in printed


def test_our_own_commands_still_measure_the_real_tflite(execute, tmp_path):
    model = three_layers(tmp_path / "model.tflite")
    report = json.loads(execute("-m", "tflite_shim", "compare", model, "--no-speed", "--json"))
    assert report["passed"] and report["reports"][0]["oracle"].startswith("ai-edge-litert ")
