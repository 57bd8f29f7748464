"""The oracle's process: serves calls of a `Driver` over the connection that its argument names.

Each answer is a pair: the text of an error or None, and the result.
"""

from __future__ import annotations

import signal
import sys

from iree_core.system import processes
from tflite_shim.commands.measurement.driver import Driver
from tflite_shim.commands.measurement.installed import find_tflite


def serve(connection: processes.Connection) -> None:
    connection.recv()
    try:
        name, module = find_tflite()
    except LookupError as error:
        connection.send((_one_line(error), None))
        return
    connection.send((None, (name, module.__name__)))
    driver = Driver(module)
    while True:
        method, args, kwargs = connection.recv()
        try:
            connection.send((None, method(driver, *args, **kwargs)))
        except Exception as error:
            connection.send((_one_line(error), None))


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it here too, but the parent decides.
    serve(processes.connect_to_parent(sys.argv[1]))
