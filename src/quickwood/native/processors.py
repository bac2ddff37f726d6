"""The processor that code is compiled for, and the families of processors that a wheel can hold code for."""

import ctypes
import functools
import hashlib
import os
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

ENTRY = "routine"  # the one symbol of each object file
_SSE4 = "cmov cx16 cx8 fxsr mmx popcnt sahf sse sse2 sse3 sse4.1 sse4.2 ssse3"
_AVX2 = f"{_SSE4} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
# For each architecture, best first: LLVM's name for the family, and the features that this name stands for.
_FAMILIES = {
    "x86_64": {"x86-64-v4": f"{_AVX2} avx512bw avx512cd avx512dq avx512f avx512vl", "x86-64-v3": _AVX2},
    "aarch64": {"generic": ""},
}


def _architecture(triple: str) -> str:
    return triple.partition("-")[0].replace("arm64", "aarch64")


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: frozenset[str]  # each with its sign, as in "+avx2"

    @property
    def architecture(self) -> str:
        return _architecture(self.triple)

    @property
    def register_lanes(self) -> int:
        return 16 if "+avx512f" in self.features else 8 if "+avx2" in self.features else 4

    @functools.cached_property
    def label(self) -> str:
        """It leaves out the triple's vendor, which tells only who built LLVM."""
        identity = self.architecture, self.triple.split("-")[2:], sorted(self.features)
        return f"{self.name}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"

    @functools.cached_property
    def family(self) -> "Processor":
        """The best whose code runs here. A processor that is in none is a family of its own."""
        return next((family for family in families(self.triple) if family.features <= self.features), self)

    def target_machine(self) -> Any:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        relocation = {"x86_64": "static", "powerpc64le": "pic"}.get(self.architecture, "default")
        features = ",".join(sorted(self.features))
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, features, opt=3, reloc=relocation, jit=True)


def families(triple: str) -> list[Processor]:
    listed = _FAMILIES.get(_architecture(triple), {}).items()
    return [Processor(triple, name, frozenset(f"+{one}" for one in needs.split())) for name, needs in listed]


@functools.cache
def host() -> Processor:
    """This machine's, unless Numba's variables say otherwise."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else _host_features()
    name = llvm.get_host_cpu_name() if name is None else name
    return Processor(llvm.get_process_triple(), name, frozenset(filter(None, features.split(","))))


def _host_features() -> str:
    try:
        features = str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on this system
        return ""
    return features.replace("+avx", "-avx") if os.environ.get("NUMBA_ENABLE_AVX") == "0" else features


def load(code: bytes) -> Any:
    """An object file's entry, as a function that releases the GIL. The code stays in memory for good."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(ENTRY)
    engine.detach()  # a daemon thread may still be running the code when Python ends
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address)
