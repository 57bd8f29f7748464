"""The options of a custom or Flex operator as Python values."""

from __future__ import annotations

from typing import Any

from tflite_shim.file.flexbuffer import read_flexbuffer


def read_custom_options(name: str, options: bytes) -> Any:
    """A dict of a Flex operator's attributes or of a FlexBuffer map. Options in any other format stay bytes."""
    if not options:
        return {}
    try:
        if name.startswith("Flex"):
            from tflite_shim.file.flex_attributes import plain_attributes

            return plain_attributes(options)
        decoded = read_flexbuffer(options)
    except ValueError:
        return options
    return decoded if isinstance(decoded, dict) else options
