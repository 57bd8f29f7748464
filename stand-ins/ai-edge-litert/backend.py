"""An installer loads a build backend only from the project's own folder."""

import functools
import runpy

build_wheel = functools.partial(runpy.run_path("../build.py")["build_from_clone"], "ai-edge-litert")
