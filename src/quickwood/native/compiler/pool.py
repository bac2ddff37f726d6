"""Compiles routines on all cores.

Numba holds the GIL, and llvmlite lets only one thread into LLVM. So threads take turns in Numba, and all but the
caller's then hand LLVM's part, which is the larger, to a process. That process runs `backend` alone: nothing is forked,
and the user's `__main__` is not imported.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from quickwood.native.compiler import backend
from quickwood.native.compiler.lowering import lower_routine
from quickwood.native.processors import Processor
from quickwood.native.variants import Variant, kernels_of
from quickwood.support.parallel import Tasks, run_workers, thread_count

Job = tuple[FunctionType, Variant]
_MOST_THREADS = 8  # Numba cannot feed more


def compile_all(jobs: dict[str, Job], processor: Processor, deliver: Callable[[str, bytes], None]) -> None:
    """`deliver` is called, from any thread, with each job's name and machine code."""
    names, caller = sorted(jobs, key=lambda name: -_size(jobs[name])), threading.get_ident()
    assembled: dict[tuple[str, ...], bytes] = {}  # variants may differ only in flags that their dead branches read

    def worker(tasks: Tasks) -> None:
        with contextlib.ExitStack() as stack:
            helper = None if threading.get_ident() == caller else _start_helper(stack)
            for number in tasks:
                with global_compiler_lock:
                    modules = lower_routine(*jobs[names[number]], processor)
                if modules not in assembled:
                    assembled[modules] = _ask(helper, modules, processor) or backend.assemble(modules, processor)
                deliver(names[number], assembled[modules])
                advance()

    with _progress(len(names)) as advance:
        run_workers(worker, len(names), min(thread_count(None), _MOST_THREADS))


def _size(job: Job) -> int:
    return sum(len(function.__code__.co_code) for function in kernels_of(*job))


def _start_helper(stack: contextlib.ExitStack) -> Any:
    """None if there is no Python to start: in a frozen or embedding program, `sys.executable` is that program."""
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("python"):
        return None
    folders = [Path(__file__).parents[3], *sys.path]
    try:
        helper = subprocess.Popen(
            [sys.executable, "-S", "-P", "-m", backend.__name__],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return None
    stack.callback(helper.communicate)
    stack.callback(helper.kill)
    return helper


def _ask(helper: Any, *request: Any) -> bytes | None:
    """None if the helper has failed. The work is then done here, where any error can be seen."""
    if helper is not None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            pickle.dump(request, helper.stdin)
            helper.stdin.flush()
            return bytes(pickle.load(helper.stdout))
    return None


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[], Any]]:
    is_watched = sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))
    if not is_watched:
        yield lambda: None
        return
    from tqdm import tqdm

    shape = "quickwood: compiling for this processor, once {bar:20} {n}/{total}"
    with tqdm(total=total, bar_format=shape, leave=False, mininterval=0) as bar:
        yield bar.update
