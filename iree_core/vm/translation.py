"""Each function of a module is translated to Python once."""

from types import CodeType

from iree_core.vm.module import Module


def translated(module: Module, index: int) -> CodeType:
    code = module.python_code.get(index)
    if code is None:
        from iree_core.vm.python_emitter import compile_function  # A warm start does without it.

        code = module.python_code[index] = compile_function(module, index)
    return code
