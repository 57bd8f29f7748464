"""`tflite-shim chat` for a bare .tflite file of SmolLM2, which has to be told its tokenizer.

    python examples/chat.py smollm2.tflite "What is the capital of France?"

It takes the command's options, and needs `pip install "tflite-shim[chat]"`.
"""

import sys

from tflite_shim.commands.cli import main

DEFAULTS = ["--tokenizer", "HuggingFaceTB/SmolLM2-135M-Instruct", "--max-tokens", "256"]

if __name__ == "__main__":
    sys.exit(main(["chat", *DEFAULTS, *sys.argv[1:]]))
