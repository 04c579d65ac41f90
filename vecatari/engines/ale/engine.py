"""Owns the ALE instances, and connects each to its console struct, by direct C++ calls or through ALE's Python API."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import ale_py
import numpy as np

from vecatari.engines.ale import console as kernels
from vecatari.engines.ale import snapshot, symbols
from vecatari.engines.ale.console import CONSOLE, METHOD_TABLE
from vecatari.engines.ale.snapshot import AleSnapshot
from vecatari.engines.ale.state_repair import repair_ale_state
from vecatari.engines.ale.sticky_action import recover_held_action
from vecatari.engines.base import Engine
from vecatari.games.bytecode import FIRST_MEMORY_SLOT, compile_game
from vecatari.games.roms import get_rom_path
from vecatari.games.spec import GameSpec
from vecatari.hardware.constants import RAM_SIZE, SCREEN_WIDTH
from vecatari.jit.build_job import BuildJob
from vecatari.jit.dependencies import require_supported_version
from vecatari.jit.pointers import Address, get_array_address

# ALE 0.12.1 serializes this game's five counters as booleans, which states store, and deserializes them as integers.
# The game's rule program tracks their true values in `_GOLF_RULE_SLOTS`, which are listed in ALE's order.
_GOLF_GAME = "miniature_golf"
_GOLF_COUNTERS = slice(-6, -1)
_GOLF_RULE_SLOTS = FIRST_MEMORY_SLOT + np.array([3, 5, 0, 1, 2])  # hole, par, carried, counter, counter_at_tee

# The ABI fields that ALE's snapshot holds too, with their indices in its header.
_HEADER_INDICES = {
    "episode_frame_number": snapshot.EPISODE_FRAME_NUMBER,
    "mode": snapshot.MODE,
    "difficulty": snapshot.DIFFICULTY,
}


class AleEngine(Engine):
    name = "ale"
    console_dtype = CONSOLE
    bytes_per_env = CONSOLE.itemsize + (1 << 20)  # Includes the memory of an ALE instance, rounded up.
    loads_in_python = True
    ale_version, snapshot_version = ale_py.__version__, "0.12.1"
    before_clone, after_restore = kernels.ale_before_clone, kernels.ale_after_restore

    def __init__(self, games: Sequence[GameSpec], repeat_action_probability: float, consoles: Any = None) -> None:
        require_supported_version("ale-py")
        super().__init__(games, repeat_action_probability, consoles)
        self.instances: list[Any] = [None] * len(games)
        self._output_buffers: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # RAM and pixels, with `steps_in_python`.
        self._callbacks: list[object] = []  # Keeps the ctypes function objects alive.
        self._pending_error: BaseException | None = None

        direct_methods = None if os.environ.get("VECATARI_ALE_PORTABLE") else symbols.find_method_addresses()
        self.steps_in_python = direct_methods is None
        method_addresses = direct_methods or self._create_method_callbacks()
        for name in METHOD_TABLE.names or ():
            self.consoles["methods"][name] = method_addresses[name]
        self.consoles["height"] = [game.hardware.height for game in games]
        self.abis["load"] = self._create_callback(AleEngine._load_rom, ctypes.c_int64)
        self.abis["reset"] = kernels.ale_reset.address
        self._read_new_game = kernels.ale_read_new_game.call
        self.abis["act"] = kernels.ale_act.address
        self.abis["render"] = kernels.ale_render.address
        self._rule_programs = {game: compile_game(game) for game in set(games) if game.name == _GOLF_GAME}
        self.consoles["rule_program"] = [
            get_array_address(self._rule_programs[game]) if game.name == _GOLF_GAME else 0 for game in games
        ]

    @classmethod
    def list_build_jobs(cls, game: GameSpec) -> list[BuildJob]:
        return [kernels.LIBRARY.build_job]

    def write_ram(self, indices: np.ndarray | int, addresses: Any, values: Any) -> None:
        writes: Any = [(indices, addresses, values)]
        if not isinstance(indices, int):
            writes = np.broadcast(indices[:, None], addresses, values)
        for index, address, value in writes:
            self.instances[index].setRAM(int(address), int(value))
            self.abis["ram"][index, address] = value

    def set_mode(self, index: int, mode: int, difficulty: int) -> None:
        super().set_mode(index, mode, difficulty)
        self._apply_mode(self.instances[index], index)

    def raise_pending_error(self) -> None:
        error, self._pending_error = self._pending_error, None
        if error is not None:
            raise error

    def clone_engine_states(self, indices: np.ndarray) -> list[bytes]:
        engine_states = []
        for index in indices:
            current = AleSnapshot.from_instance(self.instances[index])
            recover_held_action(self.consoles[index], current.sticky_rng, self.repeat_action_probability)
            if self.games[index].name == _GOLF_GAME:
                counters = current.cartridge_and_rules[_GOLF_COUNTERS]
                counters[:] = np.where(np.isin(counters, (0, snapshot.FALSE)), snapshot.FALSE, snapshot.TRUE)
            engine_states.append(current.to_bytes())
        return engine_states

    def restore_engine_states(self, indices: np.ndarray, engine_states: Sequence[bytes], include_rng: bool) -> None:
        for index, engine_state in zip(indices, engine_states, strict=True):
            ale, console, game = self.instances[index], self.consoles[index], self.games[index]
            target = AleSnapshot(engine_state)
            if not include_rng:
                current = AleSnapshot.from_instance(ale)
                target.console_rng, target.sticky_rng = current.console_rng, current.sticky_rng
            if game.name == _GOLF_GAME:
                target.cartridge_and_rules[_GOLF_COUNTERS] = console["rules"][_GOLF_RULE_SLOTS]
            if game.name == "video_checkers" and console["reset_mode"] != console["abi"]["mode"]:
                console["reset_mode"] = console["abi"]["mode"]
                ale.setMode(int(console["reset_mode"]))
                ale.reset_game()  # Only a reset tells ALE's rules whether the mode's objective is to lose.
            repair_ale_state(ale, game, engine_state, int(console["held_action"]), float(console["held_strength"]))
            target.load_into(ale)

    @staticmethod
    def copy_sticky_rng(engine_state: bytes, source_engine_state: bytes) -> bytes:
        edited = AleSnapshot(engine_state)
        edited.sticky_rng = AleSnapshot(source_engine_state).sticky_rng
        return edited.to_bytes()

    @staticmethod
    def compact_engine_state(engine_state: bytes, ram: np.ndarray) -> bytes:
        edited = AleSnapshot(engine_state)
        edited.console_rng = edited.sticky_rng = b""
        edited.riot[snapshot.RAM] ^= ram  # The state stores the RAM already, and zeros compress well.
        return edited.to_bytes()

    @staticmethod
    def expand_engine_state(compact_state: bytes, ram: np.ndarray, game: GameSpec) -> bytes:
        edited, initial = AleSnapshot(compact_state), snapshot.get_initial_snapshot(game)
        edited.console_rng, edited.sticky_rng = initial.console_rng, initial.sticky_rng
        edited.riot[snapshot.RAM] ^= ram
        return edited.to_bytes()

    @staticmethod
    def get_key_fields(engine_state: bytes) -> bytes:
        return AleSnapshot(engine_state).key_fields

    @staticmethod
    def validate_state(game: GameSpec, fields: np.void, engine_state: bytes) -> None:
        snapshot.get_initial_snapshot(game)  # Reports an unsupported ale-py before `engine_state` fails to parse.
        ale_snapshot = AleSnapshot(engine_state)
        snapshot.validate_snapshot(game, ale_snapshot)
        for name, header_index in _HEADER_INDICES.items():
            expected, actual = fields[f"console.abi.{name}"], ale_snapshot.header[header_index]
            if actual != expected:
                raise ValueError(f"expected {name} {expected} in ALE's snapshot, found {actual}")

    def _load_rom(self, index: int, seed: int) -> int:
        """Implements the ABI's `load`, and returns 1 for success.

        It creates a new instance each time, because ALE keeps some settings from one ROM to the next. It must run on
        a worker thread: an interrupt could leave the console with the address of a freed instance.
        """
        console, abi, game = self.consoles[index], self.abis[index], self.games[index]
        ale = symbols.create_interface()
        ale.setInt("random_seed", seed)
        ale.setFloat("repeat_action_probability", self.repeat_action_probability)
        ale.setInt("max_num_frames_per_episode", int(abi["max_episode_frames"]))
        ale.loadROM(get_rom_path(game.name))
        self._apply_mode(ale, index)
        abi["frame_number"] = 0
        if self.steps_in_python:
            ram, pixels = np.zeros(RAM_SIZE, np.uint8), np.zeros((game.hardware.height, SCREEN_WIDTH), np.uint8)
            self._output_buffers[index] = ram, pixels
            addresses = int(self.addresses[index]), get_array_address(ram), get_array_address(pixels)
        else:
            addresses = symbols.get_interface_address(ale), *symbols.get_buffer_addresses(ale)
        console["interface"], console["ram_address"], console["pixels_address"] = addresses
        self.instances[index] = ale
        if self.steps_in_python:
            self._update_output_buffers(index)
        self._read_new_game(int(self.addresses[index]))
        return 1

    def _apply_mode(self, ale: ale_py.ALEInterface, index: int) -> None:
        """Passes the mode and the difficulty in the ABI of console `index` to `ale`."""
        abi = self.abis[index]
        ale.setMode(int(abi["mode"]))
        if abi["difficulty"] in self.games[index].difficulties:  # ALE rejects 0, its own default, in Backgammon.
            ale.setDifficulty(int(abi["difficulty"]))

    def _create_method_callbacks(self) -> dict[str, Address]:
        """Returns the values of a METHOD_TABLE whose functions call ALE's Python API."""

        def create_getter(name: str) -> Address:
            return self._create_callback(lambda engine, index: getattr(engine.instances[index], name)())

        return {
            "act": self._create_callback(AleEngine._emulate_frame, ctypes.c_int32, ctypes.c_float),
            "reset_game": self._create_callback(AleEngine._reset_game),
            "game_over": self._create_callback(AleEngine._is_game_over, ctypes.c_int32),
        } | {name: create_getter(name) for name in symbols.INTEGER_GETTERS}

    def _emulate_frame(self, index: int, action: int, strength: float) -> int:
        reward = self.instances[index].act(ale_py.Action(action), strength)
        self._update_output_buffers(index)
        return reward

    def _reset_game(self, index: int) -> int:
        self.instances[index].reset_game()
        self._update_output_buffers(index)
        return 0

    def _is_game_over(self, index: int, with_truncation: int) -> int:
        return self.instances[index].game_over(with_truncation=bool(with_truncation))

    def _update_output_buffers(self, index: int) -> None:
        ram, pixels = self._output_buffers[index]
        self.instances[index].getRAM(ram)
        self.instances[index].getScreen(pixels)

    def _create_callback(self, method: Callable[..., int], *argument_types: Any) -> Address:
        """Returns the address of a C function `(console_address, *arguments)` that calls `method` with the index.

        If `method` raises an exception, the function stores it in `_pending_error` and returns 0.
        """
        base_address, console_size = int(self.addresses[0]), CONSOLE.itemsize
        engine_reference = weakref.ref(self)  # A cycle would keep every instance until the next garbage collection.

        def call_method(console_address: Address, *arguments: float) -> int:
            engine: Any = engine_reference()
            try:
                return method(engine, (console_address - base_address) // console_size, *arguments)
            except BaseException as error:
                engine._pending_error = error
                return 0

        callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *argument_types)(call_method)
        self._callbacks.append(callback)
        return ctypes.cast(callback, ctypes.c_void_p).value or 0
