"""Implements the console ABI for the native engine: power-on, reset, one frame, and rendering.

Each follows ALE's sequence of frames and random draws. `exports` registers the `native_*` functions.
"""

import numpy as np

from vecatari.engines.abi import ConsoleAbi, is_finished
from vecatari.engines.native import controllers, reset_cache
from vecatari.engines.native.bus import read_bus
from vecatari.engines.native.cartridge import DPC, reset_cartridge
from vecatari.engines.native.first_access import READ_FIRST, mark_access
from vecatari.engines.native.reset_cache import CHECKPOINT_INTERVAL, ENTRY, Entry
from vecatari.engines.native.riot import reset_riot
from vecatari.engines.native.structs import GAME, Console
from vecatari.engines.native.tia import beam, frame_logs
from vecatari.games import bytecode
from vecatari.games.bytecode import MAX_OPERATIONS, RULE_PROGRAM, RuleProgram, evaluate_rules
from vecatari.games.spec import ScriptOp
from vecatari.hardware.actions import RESET_SWITCH, Action
from vecatari.hardware.constants import POWER_ON_SEED, RAM_SIZE
from vecatari.hardware.mt19937 import draw_word, seed_mt19937
from vecatari.hardware.tia_registers import CYCLES_PER_LINE
from vecatari.jit import inline, kernel, noinline, to_int64
from vecatari.jit.intrinsics import call_address
from vecatari.jit.pointers import Address, Struct, allocate_on_stack, as_struct, get_address, zero_struct

_NOOP = int(Action.NOOP)
_FULL_STRENGTH = np.float32(1)
_DETECTION_FRAMES = 60
_IDLE_FRAMES = 60
_RESET_FRAMES = 4
_RESET_VECTOR = 0xFFFC
_MAX_LOOP_ITERATIONS = 10_000  # ALE would hang on a game that never reaches its mode.
_REBASE_CYCLES = CYCLES_PER_LINE << 16  # An even number of scanlines, far more than any frame that ends has.


def native_load(console: Console, seed: int) -> int:
    """Powers the console on, seeds its sticky actions with `seed`, and starts a game. Returns 1 for success."""
    game = as_struct(console.game, GAME)
    console.abi.frame_number = 0
    seed_mt19937(console.sticky_rng, seed)
    if not reset_cache.restore_power_on_state(console):
        _power_on(console)
        reset_cache.store_power_on_state(console)
    beam.set_display_format(console, game.pal, game.first_line, game.height)
    _start_game(console, to_int64(game.default_mode), 0, 0)
    return 1


def native_reset(console: Console, noop_count: int) -> int:
    """Starts a new game. Returns how many of the `noop_count` no-op frames it has also played, for the reset cache."""
    return _start_game(console, to_int64(console.abi.mode), to_int64(console.abi.difficulty), noop_count)


def native_act(console: Console, action: int) -> None:
    _step_frame(console, action, console.abi.strength)


def native_render(console: Console, include_previous: int) -> None:
    """Updates the latest frame's screen, and with `include_previous` also that of the frame before it."""
    video, abi = console.video, console.abi
    screen_index = to_int64(video.current_screen)
    frame_logs.update_screen(console, screen_index)
    if include_previous and not video.frame_continued:
        frame_logs.update_screen(console, 1 - screen_index)
    abi.latest = get_address(console.screens[screen_index])
    abi.previous = video.spare_screen if video.frame_continued else get_address(console.screens[1 - screen_index])


@inline
def _power_on(console: Console) -> None:
    """Initializes the machine and the RAM, and runs the frames in which ALE detects the display format."""
    game = as_struct(console.game, GAME)
    zero_struct(console.machine)
    console.machine.dpc.random, console.machine.controllers.held_strength = 1, 1
    seed_mt19937(console.console_rng, POWER_ON_SEED)
    for address in range(RAM_SIZE):
        console.abi.ram[address] = draw_word(console.console_rng)
    reset_riot(console)

    # ALE runs the game as NTSC to count its scanlines. The game's spec already has the result, but those frames also
    # modify the RAM.
    console.difficulty = game.boot_difficulty
    beam.set_display_format(console, 0, game.first_line, game.lines)
    _reset_hardware(console)
    controllers.reset_pins(console, 0)
    for _ in range(_DETECTION_FRAMES):
        _run_frame(console)
    _reset_hardware(console)


@inline
def _draw_sticky_action(console: Console, action: int, strength: float) -> None:
    """Draws whether `action` replaces the held action."""
    controls = console.machine.controllers
    if draw_word(console.sticky_rng) >= console.sticky_threshold:
        controls.held_action, controls.held_strength = action, strength
    draw_word(console.sticky_rng)  # ALE also draws for the second player.


@kernel
def _step_frame(console: Console, action: int, strength: float) -> None:
    """Draws whether `action` replaces the held action, then emulates one frame unless the game is finished."""
    controls, abi = console.machine.controllers, console.abi
    _draw_sticky_action(console, action, strength)
    abi.reward = 0
    if not is_finished(abi):
        is_legal = as_struct(console.game, GAME).legal_actions >> controls.held_action & 1
        _hold_action(console, controls.held_action if is_legal else _NOOP, controls.held_strength, 1)
        _count_frame(abi)
        abi.reward = console.machine.rules[bytecode.REWARD_SLOT]


@inline
def _count_frame(abi: ConsoleAbi) -> None:
    abi.frame_number += 1
    abi.episode_frame_number += 1


@kernel
def _hold_action(console: Console, action: int, strength: float, frame_count: int) -> None:
    program = as_struct(as_struct(console.game, GAME).program, RULE_PROGRAM)
    for _ in range(frame_count):
        controllers.apply_action(console, action, strength)
        _run_frame(console)
        _apply_rules(console, program.on_frame)
    console.machine.cpu.bus = console.abi.ram[RAM_SIZE - 1]  # ALE copies the RAM out over the bus.
    if console.recording.is_active:
        mark_access(console, RAM_SIZE - 1, READ_FIRST)


@kernel
def _apply_rules(console: Console, operation_range: Struct) -> int:
    """Evaluates the rule operations in `operation_range`, updates `lives` and `game_over`, and returns the result."""
    program, rules = as_struct(as_struct(console.game, GAME).program, RULE_PROGRAM), console.machine.rules
    if console.recording.is_active:
        reset_cache.mark_rule_reads(console, program, operation_range)
    values = allocate_on_stack(MAX_OPERATIONS, np.int64)
    value = evaluate_rules(program, operation_range, console.abi.ram, to_int64(console.mode), rules, values)
    console.abi.lives, console.abi.game_over = rules[bytecode.LIVES_SLOT], rules[bytecode.GAME_OVER_SLOT]
    return value


@kernel
def _run_frame(console: Console) -> None:
    machine = console.machine
    beam.begin_frame(console)
    if not machine.cpu.jammed:
        game_address = console.game
        if console.recording.is_active:
            console.game = reset_cache.select_recording_game(console)
        call_address(as_struct(console.game, GAME).run, (get_address(console),))
        console.game = game_address
    beam.end_frame(console)
    if not machine.tia.partial_frame:
        # The current scanline becomes scanline 0.
        _rebase_cycles(console, machine.cpu.now // CYCLES_PER_LINE * CYCLES_PER_LINE)
    elif machine.cpu.now > 2 * _REBASE_CYCLES:
        _rebase_cycles(console, _REBASE_CYCLES)


@inline
def _rebase_cycles(console: Console, cycles: int) -> None:
    """Subtracts `cycles` from every stored time, so that the 32-bit times do not overflow."""
    machine = console.machine
    machine.cpu.now -= cycles
    machine.riot.set_cycle -= cycles
    if as_struct(console.game, GAME).scheme == DPC:
        machine.dpc.music_time -= cycles
    beam.rebase_tia(machine.tia, cycles)


@kernel
def _reset_hardware(console: Console) -> None:
    """Resets the RIOT, the TIA, the cartridge and the CPU. The console's RAM keeps its contents."""
    cpu = console.machine.cpu
    reset_riot(console)
    beam.reset_tia(console)
    reset_cartridge(console)
    zero_struct(cpu)
    cpu.sp = 0xFF
    cpu.pc = read_bus(console, 0, _RESET_VECTOR, 0)
    cpu.bus = read_bus(console, 0, _RESET_VECTOR + 1, 0)
    cpu.pc |= to_int64(cpu.bus) << 8


@noinline
def _start_game(console: Console, mode: int, difficulty: int, noop_count: int) -> int:
    """Resets the console, and starts a game in `mode` and `difficulty` from the reset cache or by emulation.

    Returns how many of the `noop_count` no-op frames it has also played. Their summed reward is in `abi.reward`.
    """
    console.mode, console.difficulty = mode, difficulty
    console.abi.episode_frame_number = 0
    controllers.center_paddle(console)
    _reset_hardware(console)
    entry_address = reset_cache.find_entry(console, noop_count)
    if not entry_address:
        reset_cache.begin_root_recording(console)
        _run_start_script(console)
        reset_cache.end_recording(console, 0)
        return 0

    console.reset_hit_count += 1
    while True:
        entry = as_struct(entry_address, ENTRY)
        reset_cache.restore_entry(console, entry)
        if entry.noop_count + CHECKPOINT_INTERVAL > noop_count or not reset_cache.begin_child_recording(console, entry):
            break
        child_address = _record_child(console, entry)
        if child_address:
            entry_address = child_address
        else:
            noop_count = 0  # The next iteration undoes the frames that were not stored, and ends the loop.
    for _ in range(entry.script_act_count + entry.noop_count):
        _draw_sticky_action(console, _NOOP, _FULL_STRENGTH)
    return to_int64(entry.noop_count)


@inline
def _record_child(console: Console, parent: Entry) -> Address:
    """Plays the no-op frames after `parent` without their draws. Returns the address of the resulting entry, or 0."""
    abi = console.abi
    is_over = abi.game_over
    for _ in range(CHECKPOINT_INTERVAL):
        _hold_action(console, _NOOP, _FULL_STRENGTH, 1)
        _count_frame(abi)
        abi.reward += console.machine.rules[bytecode.REWARD_SLOT]
        is_over |= abi.game_over
    if is_over:
        reset_cache.cancel_recording(console, parent.children)
    return reset_cache.end_recording(console, get_address(parent))


@inline
def _run_start_script(console: Console) -> None:
    program = as_struct(as_struct(console.game, GAME).program, RULE_PROGRAM)
    _hold_action(console, _NOOP, _FULL_STRENGTH, _IDLE_FRAMES)
    _press_reset(console)
    _apply_rules(console, program.on_reset)
    step_index = 0
    while step_index < program.script_length:
        step = program.script[step_index]
        if step.length:
            _run_script_loop(console, program, step_index)
        else:
            _run_script_step(console, step)
        step_index += 1 + step.length
    console.abi.reward = 0


@inline
def _run_script_loop(console: Console, program: RuleProgram, step_index: int) -> None:
    """Repeats the body of the loop at `step_index` until its condition differs from 0, or from its initial value."""
    loop = program.script[step_index]
    initial_value = _apply_rules(console, loop.condition) if loop.until_changed else 0
    for _ in range(_MAX_LOOP_ITERATIONS):
        if _apply_rules(console, loop.condition) != initial_value:
            break
        for body_index in range(step_index + 1, step_index + 1 + loop.length):
            _run_script_step(console, program.script[body_index])


@kernel
def _run_script_step(console: Console, step: Struct) -> None:
    if step.op == ScriptOp.RESET:
        _press_reset(console)
    elif step.op == ScriptOp.HOLD:
        _hold_action(console, to_int64(step.action), _FULL_STRENGTH, to_int64(step.frames))
    elif step.op == ScriptOp.ACT:
        if step.action != _NOOP:  # While the held action is NOOP, only another action makes the draws matter.
            reset_cache.cancel_root_recording(console)
        console.recording.script_act_count += step.frames
        for _ in range(step.frames):
            _step_frame(console, to_int64(step.action), _FULL_STRENGTH)
    else:
        frame_count = to_int64(step.frames)
        if step.op == ScriptOp.SELECT_AT_RANDOM:
            reset_cache.cancel_root_recording(console)
            frame_count = 2 + (draw_word(console.sticky_rng) & 0xFF)
        controllers.press_select(console)
        for _ in range(frame_count):
            _run_frame(console)
        _hold_action(console, _NOOP, _FULL_STRENGTH, 1)
        _count_frame(console.abi)


@inline
def _press_reset(console: Console) -> None:
    _hold_action(console, RESET_SWITCH, _FULL_STRENGTH, _RESET_FRAMES)
    console.machine.controllers.held_action = _NOOP
