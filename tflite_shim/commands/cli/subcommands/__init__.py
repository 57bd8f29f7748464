"""One module per command, with SUMMARY, EXAMPLE, `add_arguments(parser)` and `execute(arguments, terminal)`.

They import the compiler only when they run, so that the command also works where just modules are deployed.
"""

import importlib
from types import ModuleType

COMMANDS = ("compare", "run", "bench", "inspect", "chat", "compile", "export", "exec", "cache")


def load_command(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{'execute' if name == 'exec' else name}")
