"""LLVM's part: from the modules of a routine to an object file. It needs no Numba, so a helper starts quickly.

Run as a program, it is that helper, and answers each pickled request on its input.
"""

import pickle
import sys

import llvmlite.binding as llvm

from quickwood.native.processors import ENTRY, Processor


def assemble(modules: tuple[str, ...], processor: Processor) -> bytes:
    """The function of the first module becomes the entry, and all others are inlined into it."""
    context, machine = llvm.create_context(), processor.target_machine()
    with context, machine, llvm.parse_assembly(modules[0], context) as whole:
        next(function for function in whole.functions if not function.is_declaration).name = ENTRY
        for text in modules[1:]:
            whole.link_in(llvm.parse_assembly(text, context))
        for function in whole.functions:
            if not function.is_declaration and function.name != ENTRY:
                function.linkage = "internal"
        whole.triple, whole.data_layout = machine.triple, str(machine.target_data)
        whole.verify()
        _optimise(whole, machine)
        return bytes(machine.emit_object(whole))


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # Most loops here run a few times, and those that gain from vectors use lanes.
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


if __name__ == "__main__":
    while True:  # until it is killed, or its input ends
        pickle.dump(assemble(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()
