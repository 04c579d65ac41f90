"""Defines the types of a catalog entry: a game's hardware, controls, rules and start-up script."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from vecatari.games.expressions import Expr, Formula
from vecatari.hardware.actions import ALL_ACTIONS, Action, Controller
from vecatari.hardware.cartridges import Cartridge


@dataclass(frozen=True)
class HardwareSpec:
    """The cartridge type, controllers and visible screen area that ALE uses for a game."""

    cartridge: Cartridge = Cartridge.PLAIN
    pal: bool = False
    first_line: int = 34
    lines: int = 210  # Before PAL is detected: see `height`.
    hmove_blanks: bool = True
    left: Controller = Controller.JOYSTICK
    right: Controller = Controller.JOYSTICK
    swap_ports: bool = False
    swap_paddles: bool = False
    paddle_max: int = 790_196
    boot_difficulty: int = 0  # The switches while ALE detects the TV format: bit 0 left, bit 1 right.

    @property
    def height(self) -> int:
        return 250 if self.pal and self.lines == 210 else self.lines


class ScriptOp(enum.IntEnum):
    """The operation of a `ScriptCommand`."""

    SELECT = enum.auto()
    SELECT_AT_RANDOM = enum.auto()
    RESET = enum.auto()
    ACT = enum.auto()
    HOLD = enum.auto()


@dataclass(frozen=True)
class ScriptCommand:
    """A step of a start-up script that runs `op` for `frames` frames."""

    op: ScriptOp
    frames: int = 1
    action: int = Action.NOOP


@dataclass(frozen=True, eq=False)
class ScriptLoop:
    """Repeats `steps` until `condition` is true or, with `until_changed`, until its value changes.

    The condition is tested before each iteration.
    """

    condition: Expr
    steps: Sequence[ScriptCommand]
    until_changed: bool = False


ScriptStep = ScriptCommand | ScriptLoop

RESET = ScriptCommand(ScriptOp.RESET)
"""Holds the console's RESET for four frames, and clears the held action."""


@dataclass(frozen=True, eq=False)
class Rollover:
    """Describes a score counter that wraps to zero at `limit`.

    Attributes:
        limit: The value at which the counter wraps.
        largest_gain: An upper bound on the reward of a single frame.
        counter: Reads the counter from the console's RAM, for a game whose ALE reward does not reflect the wrap.
        cleared: A condition on the console's RAM that is true after a frame that clears the score, and false after a
            wrap. A game that clears its score within an episode needs it, unless the cleared counter exceeds
            `largest_gain`.
    """

    limit: int
    largest_gain: int
    counter: Expr | None = None
    cleared: Expr | None = None


@dataclass(frozen=True, eq=False)
class GameSpec:
    """A game's hardware, controls and rules, equal to ALE's.

    A reset runs 60 idle frames and RESET, sets the rules' memories to their initial values, then runs `choose_mode`,
    RESET again, and `start`.
    """

    name: str
    game_over: Formula
    score: Expr | None = None  # The reward is its delta since the previous frame, unless `reward` is set.
    reward: Formula | None = None
    lives: Formula | None = None  # By default 1, and 0 once the game is over.
    starting_lives: int = 1  # ALE's count on the first frame of the default mode, or 0 if it counts none.
    actions: Sequence[Action] = ALL_ACTIONS  # ALE's minimal set, in ascending order.
    legal_actions: Sequence[Action] = ALL_ACTIONS  # Any other action is played as NOOP.
    modes: Sequence[int] = (0,)  # The first is the default.
    difficulties: Sequence[int] = (0,)
    choose_mode: Sequence[ScriptStep] = ()
    start: Sequence[ScriptStep] = ()
    hardware: HardwareSpec = HardwareSpec()
    rollover: Rollover | None = None


@dataclass(frozen=True, eq=False)
class ArcadeGameSpec(GameSpec):
    """A `GameSpec` whose `lives` are 0 once the game is over, regardless of its RAM."""

    def __post_init__(self) -> None:
        assert isinstance(self.game_over, Expr) and self.lives is not None, self.name
        object.__setattr__(self, "lives", ~self.game_over * self.lives)
