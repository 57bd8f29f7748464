import re
from pathlib import Path

from iree_core import compiler
from iree_core.compiler.machine.instructions import TABLE

FOLDER = Path(compiler.__file__).parent
SETS = "x86 x86_64 aarch64 arm neon sse\\d* ssse3 avx\\w* vnni amx sve cortex intel zen f16c fullfp16 dotprod i8mm"
NAMES = re.compile(f"(?<![a-z])({'|'.join([*SETS.split(), *(row.name for row in TABLE)])})(?![a-z])", re.IGNORECASE)
QUESTIONS = re.compile(r"in (\w+\.)*target\.features|target\.features *[<>&]|target\.(architecture|name)\b")


def test_only_the_machine_folder_knows_an_instruction_set():
    paths = [path for path in FOLDER.rglob("*.py") if path.parent != FOLDER / "machine"]
    lines = [(path.name, line) for path in paths for line in path.read_text("utf-8").splitlines()]
    assert len(paths) > 100
    assert [each for each in lines if NAMES.search(each[1]) or QUESTIONS.search(each[1])] == []
