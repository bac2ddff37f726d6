"""Machine code is found when it can be, and never when it is stale, damaged or for another processor."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import quickwood
from quickwood.native.processors import Processor, families

HEAD = "from quickwood.native.routines import *\nfrom quickwood.native.routines import routine\n"
SOURCES = {
    "toy/__init__.py": "",
    "toy/sizes.py": "FACTOR = 2\nOFFSET = 1\n",
    "toy/state.py": "from quickwood.native.memory import Struct\nclass Job(Struct):\n    size: int\n    other: int\n",
    "toy/helpers.py": f"{HEAD}@kernel\ndef helper(size: int) -> int:\n    return size + 100\n",
    "toy/bound.py": f"{HEAD}@kernel\ndef target() -> int:\n    return 1000\n",
    "toy/main.py": f"""{HEAD}
import math
import toy.helpers
from quickwood.native.primitives import bit_length
from . import sizes
from .sizes import OFFSET as SHIFT
from .state import Job
@hook
def chosen() -> int: ...
@routine
def answer(job: Job) -> int:
    three = bit_length(job.size) * int(math.log1p(job.size))
    return toy.helpers.helper(job.size) * sizes.FACTOR + SHIFT + chosen() + three
""",
}
IMPORT = "import sys; from toy.main import *; from toy.bound import target; variant = frozenset([bind(chosen, target)])"
ANSWER = "print(answer(Job(size=5), variant), 'compiled' if 'numba' in sys.modules else 'found')"
COMPILED, FOUND = "1214 compiled", "1214 found"


class Site:
    """A folder with a package of kernels, a home and a cache."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        (folder / "toy").mkdir()
        for name, source in SOURCES.items():
            (folder / name).write_text(source)

    def add_quickwood(self):
        unwanted = shutil.ignore_patterns("__pycache__", "prebuilt")
        return shutil.copytree(Path(quickwood.__file__).parent, self.folder / "quickwood", ignore=unwanted)

    def start(self, before="", path=None, **settings):
        settings = {"NUMBA_CACHE_DIR": self.cache, "XDG_CACHE_HOME": self.folder / "home"} | settings
        settings["PYTHONPATH"] = os.pathsep.join([str(path or self.folder), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        command = [sys.executable, "-B", "-c", f"{IMPORT}\n{before}\n{ANSWER}"]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    def run(self, *args, **settings):
        return self.start(*args, **settings).communicate(timeout=300)[0].strip()

    def edit(self, name, old, new):
        (self.folder / name).write_text((self.folder / name).read_text().replace(old, new))


@pytest.fixture
def site():
    with tempfile.TemporaryDirectory() as folder:  # unlike `tmp_path`, another user can be let in
        yield Site(Path(folder))


def test_processes_that_start_cold_together_leave_one_file_that_loads_without_numba(site):
    answers = [process.communicate(timeout=300)[0].split()[0] for process in [site.start() for _ in range(3)]]
    assert answers == ["1214"] * 3
    assert len(list(site.cache.glob("*/*/*"))) == 1
    assert site.run() == FOUND


def test_an_edit_is_seen_through_every_form_of_import(site):
    site.add_quickwood()
    assert site.run() == COMPILED
    for name, old, new, answer in [
        ("toy/sizes.py", "FACTOR = 2", "FACTOR = 3", 1319),
        ("toy/sizes.py", "OFFSET = 1", "OFFSET = 2", 1320),
        ("toy/helpers.py", "100", "200", 1620),
        ("toy/bound.py", "1000", "2000", 2620),
        ("toy/state.py", "size: int\n    other: int", "other: int\n    size: int", 2620),
        ("quickwood/native/compiler/emitters/primitives.py", "sub(I64(64)", "sub(I64(65)", 2621),
    ]:
        site.edit(name, old, new)
        assert site.run() == f"{answer} compiled"
    site.edit("toy/sizes.py", "FACTOR", "UNREAD = 0\nFACTOR")
    assert site.run() == "2621 found"


def test_an_edit_after_the_import_is_not_taken_for_the_code_that_runs(site):
    helpers = f"__import__('pathlib').Path({str(site.folder / 'toy/helpers.py')!r})"
    assert site.run(f"{helpers}.write_text({helpers}.read_text().replace('100', '200'))") == COMPILED
    assert site.run() == "1414 compiled"


def test_a_damaged_file_is_rebuilt(site):
    site.run()
    (file,) = site.cache.glob("*/*/*")
    whole = file.read_bytes()
    for damaged in (b"", whole[:-9], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]):
        file.write_bytes(damaged)
        assert site.run() == COMPILED
    assert site.run() == FOUND


@pytest.mark.skipif(os.name != "posix", reason="needs users and permissions")
def test_a_cache_that_cannot_be_written_is_read(site):
    site.run()
    for path in [site.folder, *site.folder.rglob("*")]:
        path.chmod(0o555)
    assert site.run("import os\nif os.getuid() == 0: os.setuid(65534)") == FOUND


def test_code_moves_with_its_package_through_tar_and_a_zip(site, tmp_path):
    package = site.add_quickwood()
    assert site.run(NUMBA_CACHE_DIR="") == COMPILED
    archive = shutil.make_archive(tmp_path / "all", "tar", site.folder)
    subprocess.run([sys.executable, "-m", "tarfile", "-e", archive, tmp_path / "elsewhere"], check=True)
    assert site.run(path=tmp_path / "elsewhere", NUMBA_CACHE_DIR="") == FOUND
    shutil.rmtree(package / "native" / "__pycache__")
    zipped = shutil.make_archive(tmp_path / "all", "zip", site.folder)
    assert [site.run(path=zipped, NUMBA_CACHE_DIR="") for _ in range(2)] == [COMPILED, FOUND]
    assert site.run(NUMBA_CACHE_DIR=site.folder / "home") == FOUND


def test_code_compiles_with_no_folder_to_write(site):
    blocked = site.add_quickwood() / "native" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops root too
    assert site.run(NUMBA_CACHE_DIR=blocked / "cache", XDG_CACHE_HOME=blocked / "home") == COMPILED


def test_prebuilt_code_is_used_only_by_its_own_family_and_only_unchecked(site):
    prebuilt = site.add_quickwood() / "native" / "prebuilt"
    build = f"""if True:
        import functools, pathlib
        from quickwood.native import cache, fingerprints, processors
        from quickwood.native.compiler.pool import compile_all
        jobs = {{fingerprints.fingerprint(answer.function, variant): (answer.function, variant)}}
        family = processors.host().family
        compile_all(jobs, family, functools.partial(cache.write, pathlib.Path({str(prebuilt)!r}), family))"""
    site.run(build, NUMBA_BOUNDSCHECK=0)
    assert site.run(NUMBA_BOUNDSCHECK=0) == FOUND
    assert not site.cache.exists()
    assert site.run(NUMBA_BOUNDSCHECK=1) == COMPILED
    (own,) = prebuilt.iterdir()
    own.rename(own.with_name("another"))
    assert site.run(NUMBA_BOUNDSCHECK=0) == COMPILED


def test_a_processor_belongs_to_the_best_family_whose_features_it_has():
    avx512, avx2 = families("x86_64-unknown-linux-gnu")

    def family_of(features, triple="x86_64-conda-linux-gnu"):
        return Processor(triple, "any", frozenset(features)).family.label

    assert family_of(avx512.features | {"+gfni"}) == avx512.label
    assert family_of(avx512.features - {"+avx512vl"} | {"-avx512vl"}) == avx2.label
    others = {family_of(avx2.features - {"+bmi2"}), family_of([]), family_of(avx2.features, "x86_64-pc-windows-msvc")}
    assert not others & {avx512.label, avx2.label}
