"""Sets each game's counter to its maximum in ALE, scores, and expects the reward of the same actions at a low score."""

import ale_py
import numba
import numpy as np
import pytest
from ale_py import roms

from tests.support.ale_states import AleStateEditor
from vecatari.games import GAMES, rollover
from vecatari.games.bytecode import walk_nodes
from vecatari.games.expressions import Op

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)

ROLLOVER_GAMES = [name for name, game in GAMES.items() if game.rollover]
SYMBOLS_AT_A_MILLION = {"hero": 222_222, "kung_fu_master": 666_666}  # ALE's reward for the symbols.
UNCLEARED_RAM = np.full(128, 0x55, np.uint8)  # No game's `cleared` formula holds on it.

# The maximum counter's bytes, by address, where it is not $99 in every byte of the score.
MAX_COUNTERS = {
    "alien": dict.fromkeys(range(0x83, 0x8C, 2), 9 * 8),
    "atlantis": dict.fromkeys(range(0xA1, 0xA4), 0x99),
    "atlantis2": dict.fromkeys(range(0xA1, 0xA4), 0x99),
    "breakout": {0xCC: 9, 0xCD: 0x99},
    "centipede": dict.fromkeys(range(0xF4, 0xF7), 0x99),
    "crazy_climber": dict.fromkeys(range(0x82, 0x86), 9),
    "darkchambers": {0xCC: 0x99, 0xCF: 0x99},
    "defender": dict.fromkeys(range(0x9E, 0xA2), 9),
    "entombed": {0xE3: 255},
    "journey_escape": {0x90: 0x99, 0x91: 0x99, 0x92: 0},
    "laser_gates": {0x80: 0x0F, 0x81: 0x99, 0x82: 0x99},
    "private_eye": {0xC8: 0x99, 0xC9: 0x99, 0xCA: 0},
    "qbert": dict.fromkeys(range(0xD9, 0xDC), 0x99),
    "riverraid": dict.fromkeys(range(0xCD, 0xD4, 2), 9 * 8) | {0xD5: 7 * 8, 0xD7: 0},
    "road_runner": dict.fromkeys(range(0xC9, 0xCD), 9),
    "robotank": {0xB5: 11, 0xB6: 255},
    "star_gunner": dict.fromkeys(range(0x83, 0x87), 9),
    "tetris": {0xF1: 0x99, 0xF2: 0x99},
    "turmoil": {0x89: 0x99, 0x8A: 0x99},
}

# Where random play is slow to score: an action, and bytes that make the game award points within a few frames.
SCORING_POKES = {
    "elevator_action": (13, {0x9F: 254, 0xAB: 3}),
    "et": (0, {0x80: 7, 0x81: 0xB8, 0xD2: 0x40, 0xEB: 0}),
    "flag_capture": (7, {0x88: 7, 0xD0: 97}),
    "journey_escape": (15, {0xB5: 112}),
    "kangaroo": (3, {0xB6: 246}),
    "keystone_kapers": (8, {0xB4: 30}),
    "laser_gates": (12, {0x8F: 1}),
    "montezuma_revenge": (15, {0xCF: 5}),
    "pitfall": (0, {0x94: 5, 0xE1: 24, 0xE2: 26}),
    "pitfall2": (8, {0x99: 115}),
    "private_eye": (7, {0xBC: 5}),
    "road_runner": (11, {0xA7: 175}),
    "robotank": (15, {0xCD: 1}),
    "tetris": (5, {0x80: 63, 0x96: 15}),
    "venture": (16, {0xCA: 3, 0xDA: 6}),
    "zaxxon": (10, {0xE7: 104, 0xEE: 3}),
}

# The error of a game's own arithmetic on the frame of the rollover. The reward follows the counter.
ARITHMETIC_ERRORS = {"defender": -50, "journey_escape": 1, "zaxxon": 100}


@numba.njit
def _compute_corrected_reward(rollovers, reward, ram_before, ram_after):
    return rollover.correct_reward(rollovers[0], reward, rollover.read_counter(rollovers[0], ram_before), ram_after)


def compute_corrected_reward(name, reward, ram_before=UNCLEARED_RAM, ram_after=UNCLEARED_RAM):
    return _compute_corrected_reward(
        np.array([rollover.pack_rollover(GAMES[name].rollover)], rollover.ROLLOVER), reward, ram_before, ram_after
    )


def load_ale(name):
    ale = ale_py.ALEInterface()
    ale.setInt("random_seed", 0)
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(roms.get_rom_path(name))
    return ale


def write_ram(ale, values):
    """Writes `values`, keyed by address. Addresses from $100 are in the Superchip's RAM."""
    for address, value in values.items():
        if address < 0x100:
            ale.setRAM(address - 0x80, value)
        else:
            snapshot = AleStateEditor(ale)
            snapshot.superchip[address - 0x100] = value
            ale.restoreState(snapshot.to_ale_state())


def generate_random_actions(name, frames):
    return np.random.default_rng(0).choice(GAMES[name].actions, frames // 8).repeat(8).tolist()


def play_until_reward(ale, name):
    """Returns each frame's (RAM writes, action) up to the first positive reward, and that reward."""
    frames = [({}, action) for action in generate_random_actions(name, 400 if name in SCORING_POKES else 20_000)]
    if name in SCORING_POKES:
        action, values = SCORING_POKES[name]
        frames += [({}, action), (values, action)] + [({}, action)] * 30
    for count, (values, action) in enumerate(frames, 1):
        write_ram(ale, values)
        if (reward := step_ale(ale, action)) > 0:
            return frames[:count], reward
    pytest.fail(f"{name} did not score")


def step_ale(ale, action):
    if ale.game_over():
        ale.reset_game()
    return ale.act(action)


def measure_rollover_rewards(name, counter):
    """Returns a frame's reward at a low score, then ALE's and the corrected reward with `counter` written."""
    frames, points = play_until_reward(load_ale(name), name)
    ale = load_ale(name)
    for frame_offset, (values, action) in enumerate(frames, -len(frames)):
        write_ram(ale, values | counter if frame_offset == -2 else values)
        ram_before = ale.getRAM()
        ale_reward = step_ale(ale, action)
    return points, ale_reward, compute_corrected_reward(name, ale_reward, ram_before, ale.getRAM())


def get_max_counter(name):
    if name in MAX_COUNTERS:
        return MAX_COUNTERS[name]
    return {0x80 + node.operands[0]: 0x99 for node in walk_nodes([GAMES[name].score]) if node.op == Op.RAM}


@pytest.mark.parametrize("name", [name for name in ROLLOVER_GAMES if name not in (*SYMBOLS_AT_A_MILLION, "enduro")])
def test_a_rollover_rewards_the_points_scored(name):
    points, ale_reward, corrected = measure_rollover_rewards(name, get_max_counter(name))
    assert ale_reward == 0 if GAMES[name].rollover.counter is not None else ale_reward < 0
    assert corrected == points + ARITHMETIC_ERRORS.get(name, 0)


@pytest.mark.parametrize("name", SYMBOLS_AT_A_MILLION)
def test_a_symbol_counter_rewards_points_up_to_one_million(name):
    _, ale_reward, corrected = measure_rollover_rewards(name, get_max_counter(name))
    assert (ale_reward, corrected) == (SYMBOLS_AT_A_MILLION[name], 1)


def test_enduro_day_rollover_has_zero_reward():
    ale = load_ale("enduro")
    write_ram(ale, {0xAD: 0x99, 0xAC: 0, 0xAB: 1})
    ale_reward = next(reward for reward in (ale.act(ale_py.Action.FIRE) for _ in range(14_000)) if reward < -300)
    assert (ale.getRAM()[0x2D], ale_reward, compute_corrected_reward("enduro", ale_reward)) == (0, -45_800, 0)


@pytest.mark.parametrize("name", ["assault", "beam_rider", "chopper_command", "darkchambers", "kaboom", "seaquest"])
def test_saturating_and_terminal_counters_keep_the_ale_reward(name):
    _, ale_reward, corrected = measure_rollover_rewards(name, get_max_counter(name))
    assert corrected == ale_reward >= 0


@pytest.mark.parametrize(
    ("name", "addresses"),
    [("jamesbond", (0xDE, 0xDD, 0xDC)), ("klax", (0x136, 0x135, 0x134))],
)
def test_a_rollover_to_exactly_zero_is_not_a_clear(name, addresses):
    _, points = play_until_reward(load_ale(name), name)
    counter = dict(zip(addresses, bytes.fromhex(str(1_000_000 - points)), strict=True))
    assert measure_rollover_rewards(name, counter) == (points, points - 1_000_000, points)


def play_until_large_decrease(ale, name, values, actions):
    """Writes `values`. Returns ALE's reward and the corrected one for the next decrease by over half the limit."""
    write_ram(ale, values)
    for action in actions:
        ram_before = ale.getRAM()
        if (reward := ale.act(action)) < -GAMES[name].rollover.limit // 2:
            return reward, compute_corrected_reward(name, reward, ram_before, ale.getRAM())
    pytest.fail(f"the score of {name} did not decrease")


@pytest.mark.parametrize(("top_digits", "expected"), [(0x97, -959_999), (0x99, -979_999)])
def test_james_bonds_menu_is_not_a_rollover(make, top_digits, expected):
    envs = make("Jamesbond", mode=1, frameskip=1, noop_max=0, obs_type="ram")
    envs.reset(seed=0)
    rewards = []
    for frame in range(3100):
        if frame == 100:
            envs.set_ram(0, 0x5E, top_digits)
        rewards.append(envs.step([0])[1][0])
    assert [reward for reward in rewards if reward] == [10_001 - expected, expected]


@pytest.mark.parametrize("mode", GAMES["klax"].modes)
@pytest.mark.parametrize("action", [ale_py.Action.NOOP, ale_py.Action.FIRE], ids=["title", "continue"])
def test_klaxs_cleared_score_is_not_a_rollover(mode, action):
    """With more drops than allowed ($16E), the game ends and ALE's episode does not."""
    ale = load_ale("klax")
    ale.setMode(mode)
    ale.reset_game()
    for warmup_action in generate_random_actions("klax", 104):
        ale.act(warmup_action)
    actions = [ale_py.Action.DOWN] * 400 + ([action] * 8 + [ale_py.Action.NOOP] * 8) * 300
    reward, corrected = play_until_large_decrease(ale, "klax", {0x136: 0x99, 0x135: 0x90, 0x16E: 9}, actions)
    assert corrected == reward <= -999_000


def test_klaxs_warp_bonus_rolls_over():
    """With no goal left ($12E to $130), the wave ends and awards the bonus in $16D."""
    ale = load_ale("klax")
    play_until_reward(ale, "klax")
    write_ram(ale, {0x136: 0x99})
    ale.act(ale_py.Action.NOOP)
    values = {0x16D: 0x20, 0x12E: 0, 0x12F: 0, 0x130: 0}
    assert play_until_large_decrease(ale, "klax", values, [ale_py.Action.NOOP]) == (-800_000, 200_000)


@pytest.mark.parametrize(
    ("hundreds", "actions", "expected"),
    [(0x90, generate_random_actions("private_eye", 2000), -998_900), (0x99, [ale_py.Action.NOOP] * 2000, -999_900)],
    ids=["award", "penalty"],
)
def test_private_eyes_cleared_score_is_not_a_rollover(hundreds, actions, expected):
    rewards = play_until_large_decrease(load_ale("private_eye"), "private_eye", {0xC8: 0x99, 0xC9: hundreds}, actions)
    assert rewards == (expected, expected)


def test_asterix_rolls_over_from_999_950():
    assert measure_rollover_rewards("asterix", {0xDE: 0x99, 0xDF: 0x99, 0xE0: 0x50}) == (50, -999_950, 50)


@pytest.mark.parametrize(
    ("name", "addresses"),
    [("asteroids", (0xBD, 0xBE)), ("galaxian", (0xAC, 0xAD, 0xAE)), ("space_invaders", (0xE6, 0xE8))],
)
def test_rewards_that_ale_corrects_are_unchanged(name, addresses):
    points, ale_reward, corrected = measure_rollover_rewards(name, dict.fromkeys(addresses, 0x99))
    assert points == ale_reward == corrected


@pytest.mark.parametrize("name", ["carnival", "journey_escape", "pitfall", "pong", "skiing"])
def test_penalties_are_unchanged(name):
    ale = load_ale(name)
    rewards = (step_ale(ale, action) for action in generate_random_actions(name, 20_000))
    penalty = next(reward for reward in rewards if reward < 0)
    assert compute_corrected_reward(name, penalty) == penalty


@pytest.mark.parametrize("name", [name for name in ROLLOVER_GAMES if GAMES[name].rollover.counter is None])
def test_only_a_decrease_by_nearly_the_limit_is_a_rollover(name):
    limit, gain = GAMES[name].rollover.limit, GAMES[name].rollover.largest_gain
    assert 0 < gain <= limit // 4
    for points in (0, 1, gain):
        assert compute_corrected_reward(name, points - limit) == points
    for reward in (limit - 1, 1, 0, -1, -limit // 2, gain + 1 - limit, -limit - 1):
        assert compute_corrected_reward(name, reward) == reward
