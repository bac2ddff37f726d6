"""Reads a kernel's bytecode into Numba's untyped SSA form, without the branches that its flags turn off."""

import functools
from types import FunctionType
from typing import Any

from numba.core import analysis, bytecode, interpreter, ir, ssa

from quickwood.native.variants import Names


@functools.cache
def read(function: FunctionType, names: Names) -> Any:
    """The result is shared by all argument types, routines and variants, and so must not be changed."""
    identity = bytecode.FunctionIdentity.from_function(function)
    code = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
    constants = _settle_constants(code, dict(names))
    _drop_dead_branches(code, constants)
    return ssa.reconstruct_ssa(code)


def _settle_constants(code: Any, names: dict[str, Any]) -> dict[str, Any]:
    """Give each global its value in this variant. Return the variables that only ever hold one constant."""
    constants: dict[str, Any] = {}
    for block in code.blocks.values():
        for assign in block.find_insts(ir.Assign):
            value, operation = assign.value, getattr(assign.value, "op", None)
            if operation == "inplace_binop":  # everything is immutable
                value.fn = value.immutable_fn
            elif operation == "getitem" and isinstance(index := constants.get(value.index.name), ir.Const):
                value = ir.Expr.static_getitem(value.value, index.value, value.index, value.loc)
            elif operation == "getattr" and isinstance(module := constants.get(value.value.name), ir.Global):
                value = ir.Global(f"{module.name}.{value.attr}", getattr(module.value, value.attr), value.loc)
            elif operation == "call" and getattr(constants.get(value.func.name), "value", None) is bool:
                if known := constants.get(value.args[0].name):
                    value = ir.Const(bool(known.value), value.loc)
            elif isinstance(value, ir.Var):
                value = constants.get(value.name, value)
            if isinstance(value, ir.Global | ir.FreeVar):
                value = ir.Global(value.name, names.get(value.name, value.value), value.loc)
            name, assign.value = assign.target.name, value
            if isinstance(value, ir.Global | ir.Const) and len(code._definitions[name]) == 1:
                constants[name] = value
    return constants


def _drop_dead_branches(code: Any, constants: dict[str, Any]) -> None:
    for block in code.blocks.values():
        branch = block.terminator
        if isinstance(branch, ir.Branch) and (known := constants.get(branch.cond.name)):
            block.body[-1] = ir.Jump(branch.truebr if known.value else branch.falsebr, branch.loc)
    for label in analysis.compute_cfg_from_blocks(code.blocks).dead_nodes():
        del code.blocks[label]
