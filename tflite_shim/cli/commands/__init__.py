"""One module per command, with SUMMARY, EXAMPLE, `add_arguments(parser)` and `execute(arguments, terminal)`.

They import the compiler only when they run, so that the command also works where just modules are deployed.
"""

from types import ModuleType

from tflite_shim.cli.commands import bench, cache, compare, compile, execute, export, inspect, run

COMMANDS: dict[str, ModuleType] = {
    "compare": compare,
    "run": run,
    "bench": bench,
    "inspect": inspect,
    "compile": compile,
    "export": export,
    "exec": execute,
    "cache": cache,
}
