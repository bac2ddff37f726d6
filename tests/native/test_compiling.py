"""Compiling on several cores, and for other processors."""

import io
import os
import subprocess
import sys
import threading

import pytest
from machine_code import Job

from quickwood.native.compiler import backend, lowering, pool
from quickwood.native.compress import store_selected
from quickwood.native.moves import load
from quickwood.native.processors import families
from quickwood.native.routines import compile_together, routine

UNGUARDED = """
import os, threading
from quickwood.native import memory, routines
from quickwood.native.compiler import pool
pool.thread_count = lambda _: 3
class Job(memory.Struct):
    size: int
def adding(amount):
    def add(job: Job) -> int:
        return job.size + amount
    return routines.routine(add)
print("started", flush=True)
adders = [adding(amount) for amount in range(8)]
thread = threading.Thread(target=routines.compile_together, args=([(one, frozenset()) for one in adders[1:]],))
thread.start()
if hasattr(os, "fork") and os.fork() == 0:
    os._exit(adders[0](Job(size=42)))
thread.join()
print(sum(one(Job(size=1)) for one in adders), os.waitstatus_to_exitcode(os.wait()[1]) if hasattr(os, "fork") else 42)
"""


@pytest.fixture
def compile_two(monkeypatch, tmp_path):
    """Compiles two new routines, one on each of two threads. Returns how many this process had to assemble."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(pool, "thread_count", lambda _: 2)
    meeting, ask, assemble, local = threading.Barrier(2), pool._ask, backend.assemble, []
    monkeypatch.setattr(pool, "_ask", lambda *args: (meeting.wait(60), ask(*args))[1])
    monkeypatch.setattr(backend, "assemble", lambda *args: local.append(1) or assemble(*args))

    def adding(amount):
        def add(job: Job) -> int:
            return job.size + amount

        return routine(add)

    def run():
        amounts = [hash(tmp_path) >> shift for shift in (8, 9)]
        adders = list(map(adding, amounts))
        compile_together((one, frozenset()) for one in adders)
        assert [one(Job(size=1)) - 1 for one in adders] == amounts
        return len(local)

    return run


def test_a_helper_process_shares_the_work(compile_two):
    assert compile_two() == 1


@pytest.mark.parametrize("trouble", ["no such program", "not Python", "the helper dies"])
def test_the_work_is_done_without_a_helper(compile_two, trouble, monkeypatch, tmp_path):
    if trouble == "the helper dies":
        monkeypatch.setattr(backend, "__name__", "quickwood.no_such_module")
    else:
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python") if trouble == "no such program" else None)
    assert compile_two() == 2


@pytest.mark.parametrize(("module", "is_terminal"), [("io", True), ("ipykernel.iostream", False), ("io", False)])
def test_progress_shows_in_a_terminal_and_a_notebook(compile_two, module, is_terminal, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"__module__": module, "isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    compile_two()
    assert "2/2" in stream.getvalue() if is_terminal or module != "io" else not stream.getvalue()


def test_a_script_without_a_guard_runs_once_and_may_fork_meanwhile(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment, text=True, timeout=300)
    assert printed == "started\n36 42\n"


@routine
def _positives(job: Job) -> int:
    store_selected(job.out_words, 0, load(job.words, 0), load(job.words, 0) > 0)
    store_selected(job.out_floats, 0, load(job.floats, 0), load(job.floats, 0) > 0)
    return 0


@pytest.mark.parametrize(
    ("machine", "number", "instruction", "elf_machine"),
    [("x86_64", 0, "vector.compress", 62), ("x86_64", 1, "avx2.permd", 62), ("aarch64", 0, "neon.tbl1", 183)],
)
def test_each_released_family_compiles_here_with_its_own_instructions(machine, number, instruction, elf_machine):
    family = families(f"{machine}-unknown-linux-gnu")[number]
    modules = lowering.lower_routine(_positives.function, frozenset(), family)
    assert instruction in modules[0]
    assert backend.assemble(modules, family)[18] == elf_machine
