"""The converters of the operators that language models add. `operators/genai.py` registers them."""
