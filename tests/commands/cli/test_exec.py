"""`exec` replaces its process, so each case runs the real command."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import venv

import pytest

from tests.support.faults import three_layers
from tests.support.systems import WINDOWS, needs_signals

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
    def run(*arguments, status=0, errors=False, **variables):
        command = [sys.executable, "-m", "tflite_shim", "exec", *map(str, arguments)]
        environment = {**os.environ, "PATH": os.pathsep.join([f"{tmp_path}/bin", os.environ["PATH"]]), **variables}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return (done.stdout + (done.stderr if status or errors else "")).strip()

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
            for method in multiprocessing.get_all_start_methods():
                child = multiprocessing.get_context(method).Process(target=exec, args=(PROBE,))
                child.start(), child.join()
            subprocess.run([sys.executable, "-I", "-c", PROBE])
            subprocess.run([sys.executable, "-c", PROBE], env={{**os.environ, "PYTHONPATH": "elsewhere"}})
            subprocess.run(f'cd .. && "{{sys.executable}}" -c "{{PROBE}}"', shell=True)
    """
    write("program.py", source)
    assert execute("program.py", errors=True).split() == [OURS] * (3 + len(multiprocessing.get_all_start_methods()))


SHELL_COMMANDS = {
    "on the PATH": ("bin/serve", "serve", f"#!{sys.executable}\n{PROBE}"),
    "shell script": ("start.sh", "start.sh", f'#!/bin/sh\n"{sys.executable}" -c "{PROBE}"'),
}
BATCH_COMMANDS = {
    "on the PATH": ("bin/serve.cmd", "serve", f'@"{sys.executable}" -c "{PROBE}"'),
    "batch file": ("start.bat", "start.bat", f'@"{sys.executable}" -c "{PROBE}"'),
}
COMMANDS = {
    **(BATCH_COMMANDS if WINDOWS else SHELL_COMMANDS),
    "another Python's script": ("script", "./script", f"#!/nowhere/python3\n{PROBE}"),
    "no shebang": ("script", "script", PROBE),
}


@pytest.mark.parametrize("name, target, source", COMMANDS.values(), ids=COMMANDS)
def test_commands_run(execute, write, name, target, source):
    write("serve/__init__.py", "")  # A project's folder often has the name of its command.
    write(name, source, 0o755)
    assert execute(target) == OURS


@pytest.mark.parametrize("python", [sys.executable, os.path.basename(sys.executable)], ids=["by path", "by name"])
def test_python_is_a_command_too(execute, tmp_path, python):
    assert execute(python, "-c", PROBE, PATH=str(tmp_path)) == OURS


@pytest.mark.parametrize(
    "source, is_noted",
    [
        ("print(1)", True),
        ("import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(1)'])", True),
        ("import ai_edge_litert.interpreter", False),
        ("import tflite_shim", False),
        (f"import subprocess, sys; subprocess.run([sys.executable, '-c', {PROBE!r}])", False),
    ],
)
def test_a_program_that_never_used_us_is_noted_once(execute, write, tmp_path, source, is_noted):
    write("program.py", source)
    (tmp_path / "temporary").mkdir()
    printed = execute("program.py", errors=True, TMPDIR=str(tmp_path / "temporary"))
    assert printed.count("note: program.py ran without tflite-shim") == printed.count("note:") == is_noted
    assert not os.listdir(tmp_path / "temporary")


def test_a_crash_is_not_noted(execute):
    assert execute(sys.executable, "-c", "1 / 0", status=1).endswith("division by zero")


def test_killing_the_command_ends_the_program():
    source = "import time; print(flush=True); time.sleep(1000)"
    command = [sys.executable, "-m", "tflite_shim", "exec", sys.executable, "-c", source]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        assert process.stdout.read() == b""


@needs_signals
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
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"
    assert execute("--as-tensorflow", sys.executable, "-c", parent, source) == f"{OURS} 2.14.0 2.21.0"


def test_another_environment_works_but_never_runs_its_own_tflite(execute, write, tmp_path):
    venv.create(tmp_path / "other", symlinks=not WINDOWS)
    python = tmp_path / ("other/Scripts/python.exe" if WINDOWS else "other/bin/python")
    write("ai_edge_litert/__init__.py", "")
    write("ai_edge_litert/interpreter.py", "class Interpreter: pass")
    printed = execute(python.relative_to(tmp_path), "-uc", f"print('started'); {PROBE}", status=1, PYTHONPATH="")
    assert printed.startswith("started\n") and f"not installed for {python}" in printed


def test_our_own_commands_still_measure_the_real_tflite(execute, tmp_path):
    model = three_layers(tmp_path / "model.tflite")
    report = json.loads(execute("-m", "tflite_shim", "compare", model, "--no-speed", "--json"))
    assert report["passed"] and report["reports"][0]["oracle"].startswith("ai-edge-litert ")
