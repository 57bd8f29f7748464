"""The compiler, virtual machine and CPU back ends beneath tflite-shim. Not public API."""
