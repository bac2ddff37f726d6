"""Writes typed kernels as LLVM's IR, a module for each.

Kernels raise nothing and count no references, so a kernel is a plain function, and a variable is a plain LLVM value.
"""

import functools
import operator
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import analysis, cgutils, errors
from numba.core import ir as numba_ir

from quickwood.native.compiler import emitters, operations
from quickwood.native.compiler.inference import infer
from quickwood.native.compiler.kinds import INT, REAL, Callee, StructType, numba_type
from quickwood.native.compiler.reading import read
from quickwood.native.processors import Processor
from quickwood.native.variants import Names, Variant, has_real_amounts, is_kernel, names_in, struct_of

_context = functools.cache(operations.Context)


class _Call(NamedTuple):
    function: Any
    signature: Any

    @property
    def symbol(self) -> str:
        return f"{self.function.__name__}{self.signature.args} at {id(self.function)}"


def lower_routine(function: FunctionType, variant: Variant, processor: Processor) -> tuple[str, ...]:
    """The routine's module, and then one for each kernel that it reaches."""
    amount = REAL if has_real_amounts(function, variant) else INT
    calls, modules = [_Call(function, types.int64(StructType(struct_of(function), amount)))], []
    for call in calls:
        module, made = _lower_kernel(call, names_in(call.function, variant), amount, processor)
        modules.append(module)
        calls += [other for other in made if other not in calls]
    return tuple(modules)


@functools.cache
def _lower_kernel(call: _Call, names: Names, amount: Any, processor: Processor) -> tuple[str, list[_Call]]:
    """It does not depend on the flags of the kernels that it calls, so most variants share it."""
    code = read(call.function, names)
    lowering = _Lowering(_context(processor), call, infer(code, call.signature, amount), amount)
    lowering.write(code.blocks)
    if needed := [name for name in lowering.module.globals if name.startswith("numba_")]:
        raise errors.UnsupportedError(f"{needed[0]} is in Numba's runtime, which kernels run without.", code.loc)
    return str(lowering.module), list(lowering.calls)


class _Lowering:
    def __init__(self, context: operations.Context, call: _Call, kinds: dict[str, Any], amount: Any) -> None:
        self.context, self.kinds, self.amount, self.module = context, kinds, amount, ir.Module()
        self.function = self.declare(call)
        self.function.attributes.add("alwaysinline")
        self.function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.argument_kinds = call.signature.args
        self.values: dict[str, Any] = {}
        self.calls: dict[_Call, None] = {}

    def declare(self, call: _Call) -> ir.Function:
        returns, *args = map(self.context.get_value_type, (call.signature.return_type, *call.signature.args))
        return cgutils.get_or_insert_function(self.module, ir.FunctionType(returns, args), call.symbol)

    def write(self, blocks: dict[int, Any]) -> None:
        order = analysis.compute_cfg_from_blocks(blocks).topo_order()  # so a value is made before it is used
        self.starts, ends = {label: self.function.append_basic_block() for label in order}, {}
        self.builder.branch(self.starts[order[0]])
        for label in order:
            self.builder.position_at_end(self.starts[label])
            for statement in blocks[label].body:
                self.statement(statement)
            ends[label] = self.builder.block
        for label in order:
            for assign in blocks[label].find_insts(numba_ir.Assign):
                if getattr(assign.value, "op", None) == "phi":
                    self.join(assign.target.name, assign.value, ends)

    def join(self, name: str, phi: Any, ends: dict[int, ir.Block]) -> None:
        if (joined := self.values[name]) is None:
            return
        for label, variable in zip(phi.incoming_blocks, phi.incoming_values, strict=True):
            self.builder.position_before(ends[label].terminator)
            is_set = variable is not numba_ir.UNDEFINED
            joined.add_incoming(self.get(variable, self.kinds[name]) if is_set else joined.type(None), ends[label])

    def get(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.values[variable.name], self.kinds[variable.name], kind)

    def statement(self, statement: Any) -> None:
        builder = self.builder
        match statement:
            case numba_ir.Assign(target=target, value=value):
                kind = self.kinds[target.name]
                self.values[target.name] = None if isinstance(kind, Callee) else self.expression(value, kind)
            case numba_ir.SetItem(target=span, index=index, value=value):
                self.call(operator.setitem, [span, index, value], types.none)
            case numba_ir.SetAttr(target=owner, attr=name, value=value):
                struct = self.kinds[owner.name]
                value = self.get(value, struct.field(name))
                emitters.memory.write_field(builder, struct, self.values[owner.name], name, value)
            case numba_ir.Branch(cond=condition, truebr=yes, falsebr=no):
                builder.cbranch(self.get(condition, types.boolean), self.starts[yes], self.starts[no])
            case numba_ir.Jump(target=label):
                builder.branch(self.starts[label])
            case numba_ir.Return(value=value):
                builder.ret(self.values[value.name])
            case _:
                raise errors.UnsupportedError("A kernel cannot have this statement.", statement.loc)

    def expression(self, value: Any, kind: Any) -> Any:
        context, builder = self.context, self.builder
        match value:
            case numba_ir.Var():
                return self.get(value, kind)
            case numba_ir.Const() | numba_ir.Global():
                return context.get_constant_generic(builder, kind, value.value)
            case numba_ir.Arg(index=index):
                return context.cast(builder, self.function.args[index], self.argument_kinds[index], kind)
            case numba_ir.Expr(op="getattr"):
                name = value.value.name
                return emitters.memory.read_field(context, builder, self.kinds[name], self.values[name], value.attr)
            case numba_ir.Expr(op="binop" | "inplace_binop"):
                return self.call(value.fn, [value.lhs, value.rhs], kind)
            case numba_ir.Expr(op="call"):
                return self.call(self.kinds[value.func.name].function, value.args, kind)
            case numba_ir.Expr(op="unary"):
                return self.call(value.fn, [value.value], kind)
            case numba_ir.Expr(op="getitem"):
                return self.call(operator.getitem, [value.value, value.index], kind)
            case numba_ir.Expr(op="static_getitem") if isinstance(
                parts := self.kinds[value.value.name], types.BaseTuple
            ):
                part = builder.extract_value(self.values[value.value.name], value.index % len(parts))
                return context.cast(builder, part, parts[value.index], kind)
            case numba_ir.Expr(op="static_getitem"):
                return self.call(operator.getitem, [value.value, value.index_var], kind)
            case numba_ir.Expr(op="build_tuple"):
                return context.make_tuple(builder, kind, list(map(self.get, value.items, kind)))
            case numba_ir.Expr(op="cast" | "exhaust_iter"):
                return self.get(value.value, kind)
            case numba_ir.Expr(op="getiter" | "iternext"):
                return self.call(value.op, [value.value], kind)
            case numba_ir.Expr(op="pair_first" | "pair_second"):
                return self.values[value.value.name][value.op == "pair_second"]
            case numba_ir.Expr(op="phi"):
                return builder.phi(context.get_value_type(kind))
        raise errors.UnsupportedError("A kernel cannot have this expression.", value.loc)

    def call(self, function: Any, variables: list[Any], kind: Any) -> Any:
        args = tuple(self.kinds[variable.name] for variable in variables)
        if is_kernel(function):
            signature = numba_type(function.__annotations__["return"], self.amount)(*args)
            self.calls[call := _Call(function, signature)] = None
            result = self.builder.call(self.declare(call), list(map(self.get, variables, args)))
        else:
            signature, emit = operations.find(function, args)
            assert emit is not None
            result = emit(self.context, self.builder, signature, list(map(self.get, variables, signature.args)))
        if signature.return_type == types.none:
            return self.context.get_dummy_value()
        return self.context.cast(self.builder, result, signature.return_type, kind)
