"""PyInstaller finds the hook in this folder through an entry point in pyproject.toml."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
