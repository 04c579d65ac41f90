"""A cache key covers the loaded code that a build uses, and nothing else."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import vecatari
from vecatari.engines.native import exports, game_loader
from vecatari.engines.native.codegen import interpreter
from vecatari.engines.native.codegen.rom import Rom
from vecatari.engines.native.tia import objects
from vecatari.episode import kernels
from vecatari.jit import fingerprint, simd
from vecatari.jit.fingerprint import compute_fingerprint
from vecatari.jit.once import build_once

SOURCE = '''
import dataclasses, enum, functools, types
import numpy as np
from vecatari.jit import decorators, inline, kernel

constants = types.ModuleType("constants")
constants.USED, constants.UNUSED = 11, 12
TABLE = np.array([21, 22], np.int32)
STRUCT = np.dtype([("first", np.int16), ("nested", [("second", np.uint8, 31)])])
NAMES = {"left", "right", "up"}

class Color(enum.IntEnum):
    RED = 41

@dataclasses.dataclass(frozen=True)
class Emitter:
    width: int = 51

    @property
    def height(self):
        return 52

@decorators.intrinsic
def emit(typing):
    return lambda: 61

@functools.cache
def get_cached():
    return 71

def make_closure(captured):
    return lambda: captured

closure, EMITTER = make_closure(81), Emitter(53)

@inline
def callee(default=91):
    """Original docstring."""
    return root() + 92  # Original comment.

def root():
    return callee(), constants.USED, TABLE, STRUCT, NAMES, Color.RED, EMITTER, emit, get_cached, closure, TABLE.host

def host():
    return 101
'''

# The rgb library compiles in a fraction of a second.
PRINT_COLOR = """
import pathlib, sys, numpy as np, vecatari
from vecatari.hardware.framebuffer import SCREEN
from vecatari.preprocessing import rgb
if len(sys.argv) > 1:
    pathlib.Path(rgb.__file__).write_text(sys.argv[1])
screen = np.zeros(1, SCREEN)
print(rgb.convert_to_rgb(screen.ctypes.data, 1, np.arange(1024).astype(np.uint8))[0, 0, 0])
"""


def fingerprint_source(source, module_name="example"):
    module = ModuleType(module_name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module_name, module)
        exec(compile(source, f"{module_name}.py", "exec"), vars(module))
    return compute_fingerprint(module.root)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((str(constant), "99") for constant in (11, 21, 31, 41, 51, 52, 53, 61, 71, 81, 91, 92)),
        ("np.int32", "np.uint32"),
        ("second", "renamed"),
        ('"up"', '"down"'),
        ("@inline", "@kernel"),
        ("root() +", "root() -"),
    ],
)
def test_an_edit_to_referenced_code_or_data_changes_the_fingerprint(old, new):
    assert fingerprint_source(SOURCE.replace(old, new)) != fingerprint_source(SOURCE)


@pytest.mark.parametrize(("old", "new"), [("Original", "Edited"), ("\n\n", "\n\n\n"), ("12", "99"), ("101", "99")])
def test_an_edit_to_comments_or_unreferenced_code_keeps_the_fingerprint(old, new):
    assert old in SOURCE
    assert fingerprint_source(SOURCE.replace(old, new), "moved") == fingerprint_source(SOURCE)


def test_a_global_with_an_extended_argument_is_covered():
    names = [f"value_{index}" for index in range(300)]
    source = f"{' = '.join(names)} = 0\ndef root(): return {', '.join(names)}\n"
    assert fingerprint_source(source + "value_299 = 1") != fingerprint_source(source)


def test_an_unsupported_value_is_an_error():
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot fingerprint a value of type lock, used by .*<lambda>"):
        compute_fingerprint(lambda: lock)
    with pytest.raises(TypeError, match="cannot fingerprint root: move its import"):
        fingerprint_source("def root():\n    import math")


def test_a_library_key_covers_only_its_own_kernels(monkeypatch):
    def compute_keys():
        return [owner.compute_cache_entry() for owner in (exports.LIBRARY, kernels.LIBRARY, interpreter)]

    def find_changes():
        return [new != old for new, old in zip(compute_keys(), original, strict=True)]

    original = compute_keys()
    monkeypatch.setattr(objects, "_PLAYFIELD_CELLS", objects._PLAYFIELD_CELLS ^ 1)
    assert find_changes() == [True, False, False]
    monkeypatch.setattr(simd, "_broadcast_scalar", lambda: None)
    assert find_changes() == [True, True, False]


def test_a_translation_key_covers_every_function_that_the_translator_calls(monkeypatch):
    covered, called, add_function = set(), set(), fingerprint._Hasher._add_function

    def record_function(hasher, function):
        covered.add((function.__code__.co_filename, function.__code__.co_name))
        add_function(hasher, function)

    monkeypatch.setattr(fingerprint._Hasher, "_add_function", record_function)
    game_loader._compute_translator_fingerprint.__wrapped__()
    # LDA #1; STA WSYNC; LDA INTIM; BNE -5; JMP $F000
    rom = Rom(bytes.fromhex("a901 8502 ad8402 d0fb 4c00f0").ljust(4092, b"\0") + b"\x00\xf0" * 2, 0)
    trace = np.zeros(rom.key_count, np.uint8)
    trace[0xF000] = interpreter.EXECUTED | interpreter.JUMPED_TO
    sys.setprofile(lambda frame, event, argument: called.add(frame.f_code))
    try:
        game_loader._translate_rom(rom, trace)
    finally:
        sys.setprofile(None)
    called.discard(build_once.__call__.__code__)  # It only forwards the result of a covered function.
    root = str(Path(vecatari.__file__).parent)
    top_level = [code for code in called if code.co_filename.startswith(root) and not code.co_flags & 0x10]  # CO_NESTED
    assert len(top_level) > 30
    assert {(code.co_filename, code.co_name) for code in top_level} - covered == set()


def test_each_version_runs_its_own_code(tmp_path):
    def run_script(path, *arguments):
        environment = os.environ | {"PYTHONPATH": str(path), "VECATARI_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", PRINT_COLOR, *arguments]
        return int(subprocess.check_output(command, env=environment, cwd=tmp_path))

    site = tmp_path / "site"
    shutil.copytree(Path(vecatari.__file__).parent, site / "vecatari")
    rgb_path = site / Path(*vecatari.preprocessing.rgb.__name__.split(".")).with_suffix(".py")
    old_archive = shutil.make_archive(tmp_path / "old", "zip", site)
    upgraded_source = rgb_path.read_text().replace("(indices[pixel])", "(indices[pixel] + 1)")
    assert run_script(site, upgraded_source) == 0  # Upgraded between its import and its first build.
    assert run_script(site) == 4
    assert run_script(old_archive) == 0
    assert run_script(shutil.make_archive(tmp_path / "new", "zip", site)) == 4
    assert len(os.listdir(tmp_path / "cache")) == 2
