"""Stores the results of a game's resets and no-op starts, so that later ones need no emulation.

Key
    After the hardware reset, the frames of a reset depend only on the RESET_KEY. Its `locations`, which are the RAM and
    the drawn timer count, matter only where those frames read them before writing them (`first_access`). An entry
    matches a key that equals its own in those locations and in all other bytes, so a hit has the same inputs as the
    recorded run. It leaves the locations that the run never accessed unchanged.

Entries
    A root entry holds the console at the end of the start script. Each child holds it CHECKPOINT_INTERVAL no-op frames
    after its parent. Children are recorded only after a hit, so a root that never matches again costs one entry.
    Many games have a root for each timer count, with similar screens. The first entry with a given number of no-op
    frames is therefore the *base* of the later ones, whose screens are encoded as differences from its screens.

Concurrency
    All consoles of a game share one cache. An entry is complete before a chain links to it, and is never changed or
    removed, so readers take no lock. A writer that finds `write_lock` taken discards its recording, and never waits.
"""

from typing import TypeAlias

import numpy as np

from vecatari.engines.abi import is_truncated
from vecatari.engines.native.first_access import READ_FIRST, UNTOUCHED, mark_access
from vecatari.engines.native.snapshot import flush_console, rebuild_console
from vecatari.engines.native.structs import GAME, LOCATION_COUNT, MACHINE, RESET_KEY, TIMER_LOCATION, Console
from vecatari.games.bytecode import RULE_SLOT_COUNT, RuleProgram, compile_game
from vecatari.games.expressions import Op
from vecatari.games.spec import GameSpec
from vecatari.hardware.cartridges import CARTRIDGE_LAYOUTS
from vecatari.hardware.constants import MAX_SCREEN_HEIGHT, RAM_SIZE, SCREEN_WIDTH
from vecatari.hardware.framebuffer import SCREEN
from vecatari.hardware.image_codec import decode_image, encode_image, get_max_encoded_size
from vecatari.hardware.mt19937 import MT19937
from vecatari.jit import inline, kernel, noinline, pointers, struct, to_int64
from vecatari.jit.intrinsics import ATOMIC, atomic_add, atomic_load, atomic_store, compare_and_swap
from vecatari.jit.pointers import CACHE_LINE, Address, Array, Struct, as_struct, copy_items, get_address, view_array

CHECKPOINT_INTERVAL = 4
"""The number of no-op frames from an entry to its child."""
MAX_NOOP_COUNT = 32
"""The number of no-op frames up to which entries are recorded."""
MAX_CHAIN_LENGTH = 16
_BUCKET_COUNT = 2048
_TIMER_COUNTS = 101  # A prime above every drawn timer count. The count 0 selects the chain that does not read it.
_ARENA_SIZE = 3900 << 10  # For a cache of 4 MiB, NumPy would request huge pages, and unused memory would be resident.

CHAIN = struct(
    head=ATOMIC,  # The address of the newest entry, or 0.
    length=ATOMIC,  # The number of entries, plus that of the recordings which were uncacheable.
)
Chain: TypeAlias = Struct

ENTRY = struct(
    next=np.int64,  # The address of the next older entry in the chain, or 0.
    key=RESET_KEY,
    first_accesses=(np.uint8, LOCATION_COUNT),
    children=CHAIN,
    # The results. The two encoded screens follow the struct, the latest first.
    base=np.int64,  # The address of the entry that the screens are encoded against, or 0.
    machine=MACHINE,
    ram=(np.uint8, 2 * RAM_SIZE),
    lives=np.int32,
    game_over=np.int32,
    episode_frame_number=np.int32,
    reward=np.int32,  # The sum over the no-op frames.
    noop_count=np.int32,
    script_act_count=np.int32,
)
Entry: TypeAlias = Struct

RESET_CACHE = struct(
    interpreted_game=np.int64,  # The address of a GAME for the same ROM that has no translation.
    ram_size=np.int64,  # It includes the Superchip's RAM.
    initialized_slots=np.int64,  # A bit for each rule slot whose value before a reset has no effect.
    # The console after format detection, which does not depend on the seed.
    has_power_on_state=ATOMIC,
    power_on_machine=MACHINE,
    power_on_ram=(np.uint8, 2 * RAM_SIZE),
    power_on_rng=MT19937,
    write_lock=ATOMIC,
    used_size=ATOMIC,  # The number of bytes of `arena` that hold entries.
    bases=(np.int64, MAX_NOOP_COUNT // CHECKPOINT_INTERVAL + 1),  # The address of each checkpoint's base, or 0.
    base_screens=(SCREEN, 2),  # The writer decodes a base into these.
    buckets=(CHAIN, _BUCKET_COUNT),  # The root entries, hashed by mode, difficulty and timer count.
    arena=(np.uint8, _ARENA_SIZE),
)

_MACHINE_SIZE, _RNG_SIZE, _KEY_SIZE, _ENTRY_SIZE = (dtype.itemsize for dtype in (MACHINE, MT19937, RESET_KEY, ENTRY))
_MAX_ENTRY_SIZE = _ENTRY_SIZE + 2 * get_max_encoded_size(MAX_SCREEN_HEIGHT * SCREEN_WIDTH) + CACHE_LINE


def create_reset_cache(game: GameSpec, interpreted_game: Address) -> np.ndarray:
    """Returns an array of one empty RESET_CACHE. `interpreted_game` is the address of the untranslated GAME."""
    cache = pointers.allocate(1, RESET_CACHE)
    cache["interpreted_game"] = interpreted_game
    cache["ram_size"] = RAM_SIZE * (1 + CARTRIDGE_LAYOUTS[game.hardware.cartridge].has_superchip)
    cache["initialized_slots"] = sum(1 << slot for slot in _find_initialized_slots(compile_game(game)[0]))
    return cache


def _find_initialized_slots(program: RuleProgram) -> set[int]:
    """Returns the slots that each frame stores, or none if a slot's earlier value can persist after `on_reset`."""

    def find_slots(op: Op, operations: np.ndarray) -> set[int]:
        return set(operations["left"][operations["op"] == op].tolist())

    on_reset, on_frame = (program.operations[start:stop] for start, stop in (program.on_reset, program.on_frame))
    if find_slots(Op.RECALL, on_reset) or find_slots(Op.RECALL, program.operations) - find_slots(Op.STORE, on_reset):
        return set()
    return find_slots(Op.STORE, on_frame)


@inline
def restore_power_on_state(console: Console) -> bool:
    """Copies the state after format detection to `console`. Returns False if the cache does not have it."""
    cache = as_struct(console.reset_cache, RESET_CACHE)
    if not console.reset_cache or not atomic_load(cache.has_power_on_state):
        return False
    _copy_bytes(get_address(console.machine), get_address(cache.power_on_machine), _MACHINE_SIZE)
    _copy_bytes(get_address(console.console_rng), get_address(cache.power_on_rng), _RNG_SIZE)
    copy_items(console.abi.ram, 0, cache.power_on_ram, 0, cache.ram_size)
    return True


@inline
def store_power_on_state(console: Console) -> None:
    cache = as_struct(console.reset_cache, RESET_CACHE)
    if console.reset_cache and compare_and_swap(cache.write_lock, 0, 1) == 0:
        if not atomic_load(cache.has_power_on_state):
            _copy_bytes(get_address(cache.power_on_machine), get_address(console.machine), _MACHINE_SIZE)
            _copy_bytes(get_address(cache.power_on_rng), get_address(console.console_rng), _RNG_SIZE)
            copy_items(cache.power_on_ram, 0, console.abi.ram, 0, cache.ram_size)
            atomic_store(cache.has_power_on_state, 1)
        atomic_store(cache.write_lock, 0)


@inline
def find_entry(console: Console, noop_count: int) -> Address:
    """Builds the key of a console after its hardware reset.

    Returns the address of the matching entry with the most no-op frames up to `noop_count`, or 0.
    """
    if not console.reset_cache:
        return 0
    _build_key(console)
    entry_address = _search_chain(console, _get_bucket(console, False))
    child_address = entry_address or _search_chain(console, _get_bucket(console, True))
    while child_address:
        entry_address, entry = child_address, as_struct(child_address, ENTRY)
        if entry.noop_count + CHECKPOINT_INTERVAL > noop_count:
            break
        child_address = _search_chain(console, entry.children)
    return entry_address


@inline
def _build_key(console: Console) -> None:
    key, cache = console.recording.key, as_struct(console.reset_cache, RESET_CACHE)
    copy_items(key.locations, 0, console.abi.ram, 0, 2 * RAM_SIZE)
    key.locations[TIMER_LOCATION] = console.machine.riot.count
    key.mode, key.difficulty = console.mode, console.difficulty
    _copy_bytes(get_address(key.machine), get_address(console.machine), _MACHINE_SIZE)
    # The reset sets the held action before it reads it, and the held strength has no effect on NOOP.
    key.machine.riot.count = key.machine.controllers.held_action = key.machine.controllers.held_strength = 0
    for slot in range(RULE_SLOT_COUNT):
        if cache.initialized_slots >> slot & 1:
            key.machine.rules[slot] = 0


@kernel
def _get_bucket(console: Console, reads_timer: bool) -> Chain:
    key = console.recording.key
    index = (4 * key.mode + key.difficulty) * _TIMER_COUNTS + key.locations[TIMER_LOCATION] * to_int64(reads_timer)
    return as_struct(console.reset_cache, RESET_CACHE).buckets[index & _BUCKET_COUNT - 1]


@noinline
def _search_chain(console: Console, chain: Chain) -> Address:
    """Returns the address of the entry that matches the console's key and is below its frame cap, or 0."""
    key_bytes = view_array(get_address(console.recording.key), _KEY_SIZE, np.uint8)
    entry_address = atomic_load(chain.head)
    while entry_address:
        entry = as_struct(entry_address, ENTRY)
        entry_key_bytes = view_array(get_address(entry.key), _KEY_SIZE, np.uint8)
        is_mismatch = 0 < console.abi.max_episode_frames <= entry.episode_frame_number
        for location in range(LOCATION_COUNT):
            is_mismatch |= (entry.first_accesses[location] == READ_FIRST) & (
                entry_key_bytes[location] != key_bytes[location]
            )
        for offset in range(LOCATION_COUNT, _KEY_SIZE):
            is_mismatch |= entry_key_bytes[offset] != key_bytes[offset]
        if not is_mismatch:
            break
        entry_address = entry.next
    return entry_address


@inline
def restore_entry(console: Console, entry: Entry) -> None:
    """Sets the console to `entry`, which matches its key. The caller must replay the sticky-action draws.

    Untouched locations come from the key, so this also undoes frames that were played after an earlier call.
    """
    abi, machine, recording = console.abi, console.machine, console.recording
    held_strength, initial_values = machine.controllers.held_strength, recording.key.locations
    _copy_bytes(get_address(machine), get_address(entry.machine), _MACHINE_SIZE)
    machine.controllers.held_strength = held_strength
    if entry.first_accesses[TIMER_LOCATION] == UNTOUCHED:
        machine.riot.count = initial_values[TIMER_LOCATION]
    for location in range(2 * RAM_SIZE):
        is_untouched = entry.first_accesses[location] == UNTOUCHED
        abi.ram[location] = initial_values[location] if is_untouched else entry.ram[location]
    abi.lives, abi.game_over, abi.reward = entry.lives, entry.game_over, entry.reward
    abi.frame_number += entry.episode_frame_number - abi.episode_frame_number
    abi.episode_frame_number = entry.episode_frame_number
    copy_items(recording.first_accesses, 0, entry.first_accesses, 0, LOCATION_COUNT)
    recording.script_act_count = entry.script_act_count
    if entry.base:
        _decode_screens(as_struct(entry.base, ENTRY), console.screens, _count_pixels(console))
    _decode_screens(entry, console.screens, _count_pixels(console))
    rebuild_console(console)


@noinline
def _decode_screens(entry: Entry, screens: Array, pixel_count: int) -> None:
    """Fills the two `screens` from `entry`. If it has a base, they must hold the base's screens."""
    entry_bytes, offset = view_array(get_address(entry), _MAX_ENTRY_SIZE, np.uint8), _ENTRY_SIZE
    for age in range(2):
        pixels = view_array(get_address(screens[age].pixels), pixel_count, np.uint8)
        reference = get_address(pixels) if entry.base else age * get_address(screens[0].pixels)
        offset = decode_image(entry_bytes, offset, pixels, reference, SCREEN_WIDTH)


@inline
def begin_root_recording(console: Console) -> None:
    """Starts to record the reset that `find_entry` did not find, if the cache has capacity for it."""
    recording = console.recording
    if console.reset_cache:
        timerless_chain, timer_chain = _get_bucket(console, False), _get_bucket(console, True)
        recording.is_active = _is_writable(console, timerless_chain) and _is_writable(console, timer_chain)
        recording.script_act_count = 0
        pointers.fill_bytes(recording.first_accesses, 0, LOCATION_COUNT, UNTOUCHED)


@inline
def begin_child_recording(console: Console, parent: Entry) -> bool:
    """Starts to record the no-op frames after `parent`. Returns False if their entry could not be stored."""
    console.recording.is_active = (
        parent.noop_count < MAX_NOOP_COUNT
        and not 0 < console.abi.max_episode_frames <= parent.episode_frame_number + CHECKPOINT_INTERVAL
        and _is_writable(console, parent.children)
    )
    return console.recording.is_active != 0


@kernel
def _is_writable(console: Console, chain: Chain) -> bool:
    """A process that was forked during a write keeps `write_lock` forever, so it cannot store a recording."""
    return _has_capacity(console, chain) and not atomic_load(as_struct(console.reset_cache, RESET_CACHE).write_lock)


@kernel
def _has_capacity(console: Console, chain: Chain) -> bool:
    cache = as_struct(console.reset_cache, RESET_CACHE)
    return (
        atomic_load(chain.length) < MAX_CHAIN_LENGTH and atomic_load(cache.used_size) + _MAX_ENTRY_SIZE <= _ARENA_SIZE
    )


@kernel
def cancel_recording(console: Console, chain: Chain) -> None:
    """Ends a recording that is uncacheable. It counts toward the length of `chain`, so that such attempts stop."""
    console.recording.is_active = 0
    atomic_add(chain.length, 1)


@kernel
def cancel_root_recording(console: Console) -> None:
    if console.recording.is_active:
        cancel_recording(console, _get_bucket(console, False))


@noinline
def end_recording(console: Console, parent_address: Address) -> Address:
    """Stores the console as a child of the entry at `parent_address`, or as a root if that is 0.

    Returns the address of its entry, which another thread may have stored meanwhile, or 0 if there is none.
    """
    recording, cache = console.recording, as_struct(console.reset_cache, RESET_CACHE)
    was_active, recording.is_active = recording.is_active, 0
    if not was_active or is_truncated(console.abi):
        return 0
    chain, noop_count = _get_bucket(console, recording.first_accesses[TIMER_LOCATION] == READ_FIRST), 0
    if parent_address:
        parent = as_struct(parent_address, ENTRY)
        chain, noop_count = parent.children, parent.noop_count + CHECKPOINT_INTERVAL
    latest_index = flush_console(console)
    if compare_and_swap(cache.write_lock, 0, 1):
        return 0
    entry_address = _search_chain(console, chain)
    if not entry_address and _has_capacity(console, chain):
        entry_address = get_address(cache.arena) + atomic_load(cache.used_size)
        entry = as_struct(entry_address, ENTRY)
        entry.next, entry.noop_count = atomic_load(chain.head), noop_count
        atomic_add(cache.used_size, _write_entry(console, entry, latest_index) + CACHE_LINE - 1 & -CACHE_LINE)
        atomic_add(chain.length, 1)
        atomic_store(chain.head, entry_address)
    atomic_store(cache.write_lock, 0)
    return entry_address


@inline
def _write_entry(console: Console, entry: Entry, latest_index: int) -> int:
    """Fills `entry` from the console, whose latest screen is `latest_index`. Returns the entry's size in bytes."""
    abi, recording = console.abi, console.recording
    _copy_bytes(get_address(entry.key), get_address(recording.key), _KEY_SIZE)
    _copy_bytes(get_address(entry.machine), get_address(console.machine), _MACHINE_SIZE)
    copy_items(entry.first_accesses, 0, recording.first_accesses, 0, LOCATION_COUNT)
    copy_items(entry.ram, 0, abi.ram, 0, 2 * RAM_SIZE)
    entry.lives, entry.game_over, entry.reward = abi.lives, abi.game_over, abi.reward
    entry.episode_frame_number, entry.script_act_count = abi.episode_frame_number, recording.script_act_count

    cache, pixel_count = as_struct(console.reset_cache, RESET_CACHE), _count_pixels(console)
    entry.base = cache.bases[entry.noop_count // CHECKPOINT_INTERVAL]
    if entry.base:
        _decode_screens(as_struct(entry.base, ENTRY), cache.base_screens, pixel_count)
    else:
        cache.bases[entry.noop_count // CHECKPOINT_INTERVAL] = get_address(entry)
    entry_bytes, offset = view_array(get_address(entry), _MAX_ENTRY_SIZE, np.uint8), _ENTRY_SIZE
    latest_pixels = get_address(console.screens[latest_index].pixels)
    for age in range(2):
        pixels = view_array(get_address(console.screens[latest_index ^ age].pixels), pixel_count, np.uint8)
        reference = get_address(cache.base_screens[age].pixels) if entry.base else age * latest_pixels
        offset = encode_image(entry_bytes, offset, pixels, reference, SCREEN_WIDTH)
    return offset


@noinline
def select_recording_game(console: Console) -> Address:
    """Returns the GAME on which a recording runs its next frame: the interpreted one while a location is untouched."""
    cache, first_accesses = as_struct(console.reset_cache, RESET_CACHE), console.recording.first_accesses
    has_untouched_location = first_accesses[TIMER_LOCATION] == UNTOUCHED
    for location in range(cache.ram_size):
        has_untouched_location |= first_accesses[location] == UNTOUCHED
    return cache.interpreted_game if has_untouched_location else console.game


@noinline
def mark_rule_reads(console: Console, program: RuleProgram, operation_range: Array) -> None:
    """Marks each RAM byte that the operations of `program` in `operation_range` read."""
    for index in range(operation_range[0], operation_range[1]):
        if program.operations[index].op == Op.RAM:
            mark_access(console, to_int64(program.operations[index].left), READ_FIRST)


@inline
def _count_pixels(console: Console) -> int:
    return as_struct(console.game, GAME).height * SCREEN_WIDTH


@inline
def _copy_bytes(target: Address, source: Address, size: int) -> None:
    copy_items(view_array(target, size, np.uint8), 0, view_array(source, size, np.uint8), 0, size)
