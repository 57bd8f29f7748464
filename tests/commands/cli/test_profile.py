import pytest

from tflite_shim.commands.cli.profile import print_profile
from tflite_shim.commands.cli.terminal import Terminal
from tflite_shim.commands.measurement.profiles import DispatchTime, by_kind

DISPATCHES = [
    DispatchTime("CONV_2D 0, ADD 1", 1, 10, 0.1, 4, False),
    DispatchTime(", ".join(f"MUL {node}" for node in range(2, 60)), 1, 50, 0.5, 0, False),
    DispatchTime("CONV_2D 60, ADD 61, ADD 62", 2, 30, 0.3, 8, False),
    DispatchTime("MUL 63", 1, 10, 0.1, 0, True),
]


def test_dispatches_are_summed_by_their_kinds_of_operators():
    assert by_kind(DISPATCHES) == [
        DispatchTime("MUL", 1, 50, 0.5, 0, False),
        DispatchTime("CONV_2D + ADD", 3, 40, 0.4, 7, False),
        DispatchTime("MUL", 1, 10, 0.1, 0, True),
    ]


@pytest.mark.parametrize("columns", [50, 80, 200])
def test_long_labels_are_cut_to_the_width(capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    print_profile(DISPATCHES, Terminal())
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) == columns and "\nMUL 2, " in out and "MUL 59 " in out


def test_a_long_profile_lists_its_slowest(capsys):
    print_profile(DISPATCHES * 100, Terminal())
    out = capsys.readouterr().out
    assert out.count("MUL 59") == 30 and "30 of 400" in out
