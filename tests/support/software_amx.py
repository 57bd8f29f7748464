"""Stands in for Intel's matrix unit, so that any CPU with AVX-512 and VNNI can run the kernels around it."""

import types

from iree_core.compiler.codegen.products import Product
from iree_core.compiler.machine import amx, target
from iree_core.dtypes import I32, U8
from iree_core.hal import cpu

_REGISTERS, _ROWS, _WORDS = 8, 16, 16


def is_possible():
    return "avx512vnni" in cpu.host_features()


def install():
    """From now on, this process takes the CPU to have the unit."""
    features = cpu.ffi.new("char[]", ",".join(sorted(cpu.host_features() | {"amx-int8"})).encode())
    others = {name: getattr(cpu.lib, name) for name in ("hal_cpu_architecture", "hal_data_cache_bytes")}
    cpu.lib = types.SimpleNamespace(hal_cpu_features=lambda: features, **others)
    cpu.host_features.cache_clear()
    target._detect_host.cache_clear()
    amx._call = _emulate


def _emulate(k, name, registers, *operands):
    """The registers lie on the stack, and exist only while the unit is configured."""
    if name == "ldtilecfg":
        k.tiles = k.stack(I32, _REGISTERS * _ROWS * _WORDS)
        return
    if name == "tilerelease":
        del k.tiles
        return
    with k.loop(_ROWS) as row:
        first, *others = (k.tiles + (register * _ROWS + row) * _WORDS for register in registers)
        memory = operands and (operands[0].view(U8) + row * operands[1]).view(I32)
        if name == "tilezero":
            first.store(0, k.constant(0, I32, _WORDS))
        elif name == "tileloadd64":
            first.store(0, memory.load(0, _WORDS))
        elif name == "tilestored64":
            memory.store(0, first.load(0, _WORDS))
        else:
            assert name == "tdpbusd"
            total, weights = k.variable(first.load(0, _WORDS)), k.tiles + registers[2] * _ROWS * _WORDS
            with k.loop(_WORDS) as step:
                factors = others[0].broadcast(step, _WORDS), weights.load(step * _WORDS, _WORDS)
                total.value = k.multiply_add(Product.UNSIGNED_QUADS, total.value, *factors)
            first.store(0, total.value)
