"""`python -m tflite_shim` is the `tflite-shim` command."""

import sys

from tflite_shim.commands.cli import main

sys.exit(main())
