"""No table depends on NumPy's default integer, which has 32 bits on Windows before NumPy 2."""

import subprocess
import sys

# Narrows the results of the package's own calls to NumPy's constructors, unless a 64-bit type was passed.
USE_INT32_DEFAULT = """
import sys
import numpy as np

def is_explicit(value):
    if isinstance(value, (list, tuple)):
        return any(map(is_explicit, value))
    return value is np.int64 or (isinstance(value, (np.ndarray, np.generic)) and value.dtype == np.int64)

def wrap_constructor(constructor):
    def construct(*arguments, **options):
        result = constructor(*arguments, **options)
        is_package_call = sys._getframe(1).f_globals["__name__"].startswith(("vecatari", "__main__"))
        if is_package_call and is_explicit(result) and not is_explicit([*arguments, *options.values()]):
            return result.astype(np.int32)
        return result
    return construct

import ale_py, gymnasium, numba.np.arrayobj, numba.core.registry
numba.core.registry.cpu_target.target_context.refresh()
for name in "arange array asarray full zeros ones empty where select indices fromiter sum cumsum prod".split():
    setattr(np, name, wrap_constructor(getattr(np, name)))
assert np.arange(1).dtype == np.int32
"""
PRINT_DIGESTS = """
import gc
import numpy as np
import vecatari
from vecatari.config.options import FrameOptions, resolve_options
from vecatari.config.presets import PRESETS
from vecatari.engines.native import game_loader
from vecatari.engines.native.codegen import interpreter
from vecatari.games import GAMES
from vecatari.games.bytecode import compile_game
from vecatari.hardware.palette import get_palette
from vecatari.jit.fingerprint import compute_fingerprint
from vecatari.jit.library import Library
from vecatari.jit.pointers import get_row_addresses
from vecatari.preprocessing.plan import Plan, SourceFormat

libraries = [value for value in gc.get_objects() if type(value) is Library]
print(*sorted(owner.compute_cache_entry().path.name for owner in (*libraries, interpreter)), sep="\\n")
print("translator", game_loader._compute_translator_fingerprint().hex())
print("rules", compute_fingerprint([compile_game(game).tobytes() for game in GAMES.values()]).hex())
for preset in PRESETS:
    plan = Plan(resolve_options(FrameOptions, {}, preset), SourceFormat(210, 160, palette=get_palette(False)))
    print(preset, compute_fingerprint(plan._tables).hex())
print("addresses", get_row_addresses(np.zeros(2, np.uint8)).dtype)
print("functions", game_loader.load_game(GAMES["pong"], False)._functions.dtype)
"""


def test_keys_and_tables_are_equal_with_a_32_bit_default_integer(monkeypatch):
    """The two processes also differ in their hash seeds and their import order."""
    outputs = []
    for hash_seed, setup in enumerate(["", USE_INT32_DEFAULT], 1):
        monkeypatch.setenv("PYTHONHASHSEED", str(hash_seed))
        outputs.append(subprocess.check_output([sys.executable, "-c", setup + PRINT_DIGESTS], text=True).splitlines())
    assert any(line.startswith("console-") for line in outputs[0])
    assert outputs[1] == outputs[0]
