"""Tests that hits of the reset cache equal ALE's resets and the emulated ones, and that the cache is bounded."""

import numpy as np
import pytest

import vecatari
from tests.engines.native.reset_sweep import ENV_COUNT, compare_resets, get_engine
from tests.support.assembler import Assembler
from tests.support.trajectories import make_random_actions
from vecatari.engines.native import reset_cache
from vecatari.engines.native.engine import get_reset_cache
from vecatari.engines.native.first_access import READ_FIRST, WRITTEN_FIRST
from vecatari.games import GAMES
from vecatari.hardware.constants import RAM_SIZE
from vecatari.jit.pointers import view_struct

pytestmark = pytest.mark.usefixtures("interpreted")

SEEDED_HIT_COUNT = 2 * ENV_COUNT
"""The most hits that one seeded reset of a batch can have: each env starts a game in its load, and then another."""


@pytest.fixture(autouse=True)
def _empty_caches():
    get_reset_cache.cache_clear()
    yield
    get_reset_cache.cache_clear()


def get_cache(game):
    return get_reset_cache(GAMES[game], False)[0]


def list_entries(chain):
    """Returns the entries of `chain` and their descendants."""
    entries, address = [], chain["head"][0]
    while address:
        entry = view_struct(address, reset_cache.ENTRY)
        entries += [entry, *list_entries(entry["children"])]
        address = entry["next"]
    return entries


def list_all_entries(game):
    buckets = get_cache(game)["buckets"]
    return [entry for chain in buckets[buckets["head"][:, 0] != 0] for entry in list_entries(chain)]


@pytest.mark.parametrize("game", ["seaquest", "qbert", "breakout"])
def test_translated_hits_match_ale(game, translated, longer):
    assert compare_resets(game, 5 * longer) > 2 * SEEDED_HIT_COUNT


@pytest.mark.parametrize(
    "game",
    [
        pytest.param("berzerk", id="sticky draws in the start script"),
        pytest.param("elevator_action", id="untouched Superchip RAM"),
        pytest.param("venture", id="untouched RAM"),
    ],
)
def test_interpreted_hits_match_ale(game, longer):
    assert compare_resets(game, 3 * longer) > SEEDED_HIT_COUNT


@pytest.mark.parametrize(
    ("game", "options"),
    [
        pytest.param("pong", {"continuous": True}, id="held strength"),
        pytest.param("pong", {"noop_max": 60}, id="more no-ops than checkpoints"),
        pytest.param("pong", {"max_num_frames_per_episode": 9}, id="frame cap within the no-ops"),
        pytest.param("demon_attack", {"mode": 3, "noop_max": 4}, id="game over at the reset"),
        pytest.param("freeway", {"mode": [0, 3, 3], "difficulty": [1, 0, 1]}, id="modes and difficulties"),
        pytest.param("adventure", {"mode": 2}, id="random mode selection"),
        pytest.param("video_cube", {"mode": 100}, id="sticky mode selection"),
        pytest.param("pitfall2", {}, id="DPC"),
    ],
)
def test_state_bytes_are_equal_with_and_without_hits(game, options):
    compare_resets(game, 0, with_ale=False)  # It records entries under the default options.
    assert compare_resets(game, 2, with_ale=False, **options) > 0


def test_an_entry_beyond_the_frame_cap_is_not_used():
    assert compare_resets("berzerk", 0, with_ale=False) > 0
    assert compare_resets("berzerk", 0, with_ale=False, max_num_frames_per_episode=12, noop_max=0) == 0


def erase_read_marks(entry):
    entry["first_accesses"][entry["first_accesses"] == READ_FIRST] = WRITTEN_FIRST


def drop_sticky_draw(entry):
    entry["script_act_count"] = 19


@pytest.mark.parametrize(
    ("game", "apply_fault", "with_ale", "expected_message"),
    [
        ("yars_revenge", erase_read_marks, True, "ALE's RAM differs"),
        ("berzerk", drop_sticky_draw, False, "the uncached state bytes differ"),
    ],
)
def test_a_fault_in_the_entries_is_detected(game, apply_fault, with_ale, expected_message):
    def corrupt_entries(envs):
        for entry in list_all_entries(game):
            apply_fault(entry)

    assert compare_resets(game, 3, with_ale=with_ale) > 0
    with pytest.raises(AssertionError, match=expected_message):
        compare_resets(game, 3, with_ale=with_ale, after_call=corrupt_entries)


def test_a_dummy_read_is_an_input_when_a_pull_wraps_into_the_tia(make_engine_pair):
    asm = Assembler(0)
    asm.mark_entry_point()
    asm("PLA")  # The stack pointer is $FF, so this returns the low bits of the byte at $FF.
    asm("STA z", 0x80)
    asm.emit_store(0xFF, 0)
    loop_address = asm.current_address
    asm.emit_frame_end()
    asm("JMP", loop_address)
    pair = make_engine_pair(asm.build_image(), all_variants=True)
    hit_counts = pair.engines[-1].consoles["reset_hit_count"]
    for value, expected_hit_count in [(0x15, 0), (0x2A, 0), (0x15, 1)]:
        hit_counts[:] = 0
        pair.set_ram([(RAM_SIZE - 1, value), (0x40, int(pair.ram[0x40]) ^ 1)])
        pair.reset()
        assert (pair.ram[0], hit_counts[0]) == (value, expected_hit_count)


def test_concurrent_misses_store_each_entry_once(closing):
    envs = closing(vecatari.make("breakout", 64, engine="native", num_threads=8))
    for seed in range(2):
        get_engine(envs).consoles["reset_hit_count"] = 0
        envs.reset(seed=seed)
    assert get_engine(envs).consoles["reset_hit_count"].tolist() == [2] * 64
    noop_counts = [entry["noop_count"] for entry in list_all_entries("breakout")]
    assert len(set(noop_counts)) == len(noop_counts) > 1


def test_recording_stops_when_a_chain_is_full(closing):
    envs = closing(vecatari.make("haunted_house", 8, engine="native", noop_max=0, num_threads=1))
    envs.reset(seed=0)
    for round_index in range(4):
        for env_index in range(envs.num_envs):
            envs.set_ram(env_index, 0x5F, round_index * envs.num_envs + env_index)  # Its reset reads this byte first.
        envs.reset()
    assert len(list_all_entries("haunted_house")) == reset_cache.MAX_CHAIN_LENGTH


def test_recording_stops_when_the_arena_is_full(closing):
    envs, cache = closing(vecatari.make("surround", 8, engine="native", num_threads=1)), get_cache("surround")
    envs.reset(seed=0)
    cache["used_size"] = initial_size = len(cache["arena"]) - reset_cache._MAX_ENTRY_SIZE & -64
    entry_count = len(list_all_entries("surround"))
    for actions in make_random_actions(envs, 3):
        envs.step(actions)
        envs.reset()
    assert len(list_all_entries("surround")) == entry_count + 1
    assert initial_size < cache["used_size"][0] <= len(cache["arena"])
    assert np.any(cache["arena"][initial_size:])
