"""Random programs must compute the same with their copies elided and their storages packed into an arena."""

import numpy as np
import pytest

from iree_core.compiler.schedule.commands import Command, Copy, Jump, Label
from iree_core.compiler.schedule.copy_elision import elide_copies
from iree_core.compiler.schedule.memory import plan_memory
from iree_core.compiler.schedule.steps import accesses, group_into_segments
from iree_core.compiler.schedule.storage import Kind, Storage

SIZE = 8


def random_program(rng):
    """Values are written once, by a computation or by copies; variables at any time. The middle part loops."""
    variables = [Storage(SIZE, Kind.STATE, mutable=True) for _ in range(2)]
    values, commands = [Storage(SIZE, Kind.INPUT).whole()], []

    def pick(items):
        return items[rng.integers(len(items))]

    def define(*makers):
        result = Storage(SIZE).whole()
        commands.extend(make(result) for make in makers)
        values.append(result)

    def add_commands():
        for _ in range(rng.integers(8)):
            a, b, half, variable = pick(values[-3:]), pick(values), SIZE // 2, pick(variables).whole()
            match rng.integers(6):
                case 0:
                    define(lambda r, a=a, b=b: Command((a, b), (r,)))
                case 1:
                    define(lambda r, v=variable: Copy((v,), (r,)))
                case 2:
                    commands.append(Copy((a,), (variable,)))
                case 3:
                    define(lambda r, a=a: Copy((a,), (r,)), lambda r, b=b: Command((b,), (r.slice(2, 2),)))
                case 4:
                    define(lambda r, a=a: Copy((a,), (r,)))
                case 5:
                    small = Storage(half).whole()
                    commands.append(Command((a,), (small,)))
                    halves = (small, 0), (pick([small, b.slice(1, half)]), half)
                    define(*(lambda r, v=v, at=at: Copy((v,), (r.slice(at, v.length),)) for v, at in halves))

    add_commands()
    start, outside = Label(), len(values)
    commands.append(start)
    add_commands()
    commands.append(Jump(target=start))
    del values[outside:]
    add_commands()
    outputs = [Storage(SIZE, Kind.OUTPUT) for _ in range(2)]
    commands += [Copy((pick(values[-3:]),), (output.whole(),)) for output in outputs]
    return commands, [*variables, *outputs, values[0].storage]


def run(commands, visible):
    memory = {storage: np.arange(SIZE) + 100 * number for number, storage in enumerate(visible)}

    def bytes_of(view):
        return memory.setdefault(view.storage, np.full(view.storage.size, -1))[view.offset : view.offset + view.length]

    start, stop = (next(i for i, c in enumerate(commands) if isinstance(c, kind)) for kind in (Label, Jump))
    for command in [*commands[:stop], *commands[start:]]:
        reads, writes = ([bytes_of(v) for v, w in accesses(command) if w == writing] for writing in (False, True))
        for target in writes:
            if isinstance(command, Copy):
                target[:] = reads[0].copy()
            else:
                target[:] = 0  # A kernel may write before it has read.
                target[:] = (np.arange(len(target)) + sum(r @ np.arange(1, len(r) + 1) for r in reads)) % 1009
    return [memory[storage].tolist() for storage in visible]


@pytest.mark.parametrize("block", range(4))
def test_random_programs_keep_their_results(block):
    before = after = 0
    for seed in range(300):
        commands, visible = random_program(np.random.default_rng([block, seed]))
        expected, before = run(commands, visible), before + len(commands)
        elide_copies(commands)
        after += len(commands)
        steps = list(commands)
        group_into_segments(steps)
        plan_memory(steps)
        assert run(commands, visible) == expected, seed
    assert after < 0.85 * before


def test_an_update_of_a_variable_happens_in_place():
    variable, read, updated = (
        Storage(SIZE, Kind.STATE, mutable=True).whole(),
        Storage(SIZE).whole(),
        Storage(SIZE).whole(),
    )
    update = Command((), (updated.slice(2, 2),))
    commands = [Copy((variable,), (read,)), Copy((read,), (updated,)), update, Copy((updated,), (variable,))]
    elide_copies(commands)
    assert commands == [update]
    assert accesses(update) == [(variable.slice(2, 2), True)]
