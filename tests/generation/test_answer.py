import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import language_models as m
from tflite_shim.generation.text.answer import AnswerText, Stops
from tflite_shim.generation.text.tokenizer import HuggingFaceTokenizer

TOKENIZER = HuggingFaceTokenizer(m.TOKENIZER.encode())


def pieces_of(tokens, stops=()):
    answer = AnswerText(TOKENIZER, Stops(TOKENIZER, stops))
    pieces = [answer.add(token) for token in tokens if not answer.has_stopped]
    return [*pieces, answer.finish()]


@given(st.lists(st.sampled_from([m.PIECES.index(piece) for piece in ["a", "b", "ab", "Ġ", "Ã", "©", "<s>"]] + [999])))
def test_the_pieces_are_the_whole_text_up_to_a_stop(tokens):
    whole = TOKENIZER.decode(tokens)
    assert "".join(pieces_of(tokens)) == whole
    assert "".join(pieces_of(tokens, ["aba"])) == whole.partition("aba")[0]


@pytest.mark.parametrize(
    "text, stops, pieces",
    [
        ("xéy", [], ["x", "", "é", "y", ""]),
        ("x.<end>y", [".<end>\n", "<end>\n", (m.END,)], ["x", ".", "", ""]),
        ("x.<end>\ny", [".<end>\n", "<end>\n"], ["x", ".", "", "", ""]),
        ("<end>x<end>", ["<end>\n"], ["", "<end>x", "", "<end>"]),
        ("xyz", [tuple(TOKENIZER.encode("yz"))], ["x", "", "", ""]),
    ],
)
def test_text_is_held_only_while_it_is_uncertain(text, stops, pieces):
    assert pieces_of(TOKENIZER.encode(text), stops) == pieces
