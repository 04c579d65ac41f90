"""Generates RAM writes that exercise every branch of a game's rules, including those that play rarely reaches."""

import operator

import numpy as np

from vecatari.games.bytecode import get_outcome_formulas, walk_nodes
from vecatari.games.expressions import Op

COMPARISONS = (Op.EQUAL, Op.LESS)
RANDOM_FRAME_COUNT = 300

_ARITHMETIC = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.floordiv,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.SHIFT_RIGHT: operator.rshift,
    Op.EQUAL: lambda left, right: (left == right) * 1,
    Op.LESS: lambda left, right: (left < right) * 1,
    Op.BCD: lambda byte: byte // 16 * 10 + byte % 16,
}


def _fill_range(first, last, value):
    return dict.fromkeys(range(first, last + 1), value)


def _build_cube_ram(solved_faces):
    return {0xA0 + tile: 1 if tile < solved_faces * 9 else tile % 2 for tile in range(54)} | {0xDB: 1}


# Conditions on many bytes or over many frames, which random values would not meet. Each dict is one frame's writes.
_SCRIPTED_FRAMES = {
    "backgammon": [
        _fill_range(0x80, 0x9B, 0)
        | {0x80: 256 - player_count, 0x81: (player_count - 15) % 256, 0x8E: opponent_count, 0x8F: 15 - opponent_count}
        for player_count, opponent_count in [(3, 4), (15, 4), (3, 15), (15, 15)]
    ],
    "journey_escape": [{0x90: cash, 0x91: 0, 0x92: 0, 0x95: 1} for cash in (1, 1, 6, 12)],
    "kaboom": [_fill_range(0xA3, 0xA5, 0x99) | {0xA1: 3, 0xA5: units} for units in (0x98, 0x99)],
    "klax": [
        _fill_range(0xB3, 0xCB, 1) | {0xA8: phase, 0xC0: cell}
        for phase in (3, 4)
        for cell in (0, 1, 2, 4, 6, 10, 14, 18)
    ],
    "othello": [{0xC0: 1}, *[{0xC0: 0}] * 50, {0xC0: 1}, *[{0xC0: 0}] * 51],
    "pitfall2": [{0xC7: 0x19, 0xC8: 0x90, 0xC9: units} for units in (1, 0)],
    "qbert": [{0x88: spare_lives} for spare_lives in (2, 2, 1, 0, 0xFF, 2)],
    "tennis": [
        {0xC7: player_games, 0xC8: opponent_games} for player_games in range(4, 9) for opponent_games in range(4, 9)
    ],
    "tic_tac_toe_3d": [_fill_range(0x9A, 0xD9, 1) | {0xFF: 0} | cell for cell in ({0x9A: 0}, {0xD9: 0}, {})],
    "video_checkers": [_fill_range(0x80, 0xA2, 0) | {0xA2: piece} for piece in (0, 0x10, 0x20, 0x90, 0xA0)],
    "video_cube": [_build_cube_ram(faces) for faces in (0, 1, 5, 2, 6)],
}


def get_rule_addresses(game):
    """Returns the addresses that the rules of `game` read: 0 to 127 in the console, 128 to 255 in a Superchip."""
    return sorted(
        {node.operands[0] for node in walk_nodes(list(get_outcome_formulas(game).values())) if node.op == Op.RAM}
    )


def generate_pokes(game, rng, *, superchip=False):
    """Yields a list of (address, value) to write before each frame. The caller restarts the game whenever it ends.

    The writes make every comparison in the rules both true and false, except where the running game overwrites a byte
    before the frame ends. Addresses from 128 up are omitted unless `superchip` is set.
    """
    addresses = [address for address in get_rule_addresses(game) if superchip or address < 128]
    classes = _build_equivalence_classes(game, addresses)
    values = {address: _sample_value(classes[address], rng) for address in addresses}
    for _ in range(RANDOM_FRAME_COUNT):
        # Rules that compare consecutive frames need unchanged values and steps of 1, as well as large changes.
        change_rate = (0.15, 0.5, 1.0)[rng.integers(3)]
        for address, sample in zip(addresses, rng.random(len(addresses)) / change_rate, strict=True):
            if sample < 0.8:
                values[address] = _sample_value(classes[address], rng)
            elif sample < 1:
                values[address] = (values[address] + (1 if sample < 0.9 else -1)) % 256
        yield list(values.items())
    for scripted_frame in _SCRIPTED_FRAMES.get(game.name, ()):
        yield [(address - 0x80, value) for address, value in scripted_frame.items()]


def _build_equivalence_classes(game, addresses):
    """Partitions each address's 256 values into groups on which all comparisons of that byte alone agree."""
    comparison_results = {address: [np.zeros(256, int)] for address in addresses}
    for node in walk_nodes(list(get_outcome_formulas(game).values())):
        if node.op in COMPARISONS:
            inputs = [leaf for leaf in walk_nodes([node]) if leaf.op in (Op.RAM, Op.RECALL, Op.MODE)]
            sources = {leaf.operands[0] if leaf.op == Op.RAM else None for leaf in inputs}
            if len(sources) == 1 and sources <= comparison_results.keys():
                comparison_results[sources.pop()].append(_evaluate_for_all_bytes(node))
    classes = {}
    for address, rows in comparison_results.items():
        groups = {}
        for value, signature in enumerate(np.transpose(rows).tolist()):
            groups.setdefault(tuple(signature), []).append(value)
        classes[address] = list(groups.values())
    return classes


def _evaluate_for_all_bytes(node):
    if node.op == Op.RAM:
        return np.arange(256)
    if node.op == Op.CONSTANT:
        return node.operands[0]
    return _ARITHMETIC[node.op](*map(_evaluate_for_all_bytes, node.operands))


def _sample_value(groups, rng):
    """Returns a value from a random group. Half of the time it is the first or last, to detect off-by-one errors."""
    group_sample, boundary_sample, index_sample = rng.random(3)
    group = groups[int(group_sample * len(groups))]
    return group[0 if boundary_sample < 0.25 else -1 if boundary_sample < 0.5 else int(index_sample * len(group))]
