"""For the paths that users give. Windows takes those of more than 259 characters only in a form of their own."""

import pathlib
import sys

from iree_core.system.files import reachable

if sys.platform == "win32":

    class LongPath(pathlib.WindowsPath):
        """It prints as it was written, and opens however long it is. So do the paths that are derived from it."""

        def __fspath__(self) -> str:
            return reachable(str(self))

else:
    LongPath = pathlib.Path
