"""Nothing outside `iree_core/system` assumes an operating system. `make lint` finds the names that Windows lacks."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = {"fcntl", "grp", "msvcrt", "posix", "pwd", "resource", "select", "termios", "winreg"}
NAMES = {"sys.platform", "os.name", "platform.system", "platform.machine", "os.execv", "os.execve", "os.kill"}
CALLS = {"mmap.mmap", "os.replace", "os.rename", "socket.socketpair"}
KEYWORDS = {"dir_fd", "src_dir_fd", "dst_dir_fd", "effective_ids", "pass_fds", "preexec_fn", "start_new_session"}
FOLDERS = ("/proc", "/sys", "/dev", "/tmp", "/etc", "~/.")


def lacks_encoding(call):
    """The default differs between systems."""
    name = ast.unparse(call.func)
    if any(keyword.arg == "encoding" for keyword in call.keywords):
        return False
    if name.endswith((".read_text", ".write_text")):
        return len(call.args) == name.endswith(".write_text")
    modes = [*call.args[name == "open" :][:1], *(keyword.value for keyword in call.keywords if keyword.arg == "mode")]
    if name == "open" and not modes:
        return True
    is_text = bool(modes) and isinstance(modes[0], ast.Constant) and modes[0].value in ("r", "w", "a", "x", "rt", "wt")
    return (name == "open" or name.endswith(".open")) and is_text and "zip" not in name and "archive" not in name


def assumes_a_system(node):
    match node:
        case ast.Import(names=names):
            return any(name.name in MODULES for name in names)
        case ast.ImportFrom(module=module, names=names):
            return module in MODULES or any(f"{module}.{name.name}" in NAMES | CALLS for name in names)
        case ast.Attribute(value=ast.Name(id=owner), attr=name):
            return f"{owner}.{name}" in NAMES
        case ast.Call(func=function, keywords=keywords):
            return ast.unparse(function) in CALLS or lacks_encoding(node) or any(k.arg in KEYWORDS for k in keywords)
        case ast.Constant(value=str(text)):
            return text.startswith(FOLDERS)
    return False


def findings(source):
    return [ast.unparse(node) for node in ast.walk(ast.parse(source)) if assumes_a_system(node)]


@pytest.mark.parametrize(
    "source",
    ["import fcntl", "sys.platform", "mmap.mmap(-1, 8)", "f(dir_fd=3)", "'/proc/self'", "open(p)", "p.write_text(t)"],
)
def test_an_assumption_is_found(source):
    assert findings(source) == [source]


def test_the_product_makes_none():
    files = [path for package in ("iree_core", "tflite_shim") for path in (ROOT / package).rglob("*.py")]
    outside = [path for path in files if path.parent != ROOT / "iree_core/system"]
    assert {path.name: found for path in outside if (found := findings(path.read_bytes()))} == {}
