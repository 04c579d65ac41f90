"""Defines the steps from which the catalog entries build their start-up scripts."""

from vecatari.games.expressions import Expr
from vecatari.games.spec import RESET, ScriptCommand, ScriptLoop, ScriptOp, ScriptStep
from vecatari.hardware.actions import Action

SELECT_AT_RANDOM = ScriptCommand(ScriptOp.SELECT_AT_RANDOM)
"""Like `hold_select`, for 2 to 257 frames drawn from the sticky-action stream."""


def hold_select(frames: int = 1) -> ScriptCommand:
    """Holds SELECT without evaluating the rules, then releases it for one frame, which the episode counts."""
    return ScriptCommand(ScriptOp.SELECT, frames)


def play_action(action: Action, frames: int = 1) -> ScriptCommand:
    """Plays `action` as an agent would: the frames draw sticky actions and count toward the episode."""
    return ScriptCommand(ScriptOp.ACT, frames, action)


def hold_action(action: int, frames: int = 1) -> ScriptCommand:
    """Plays `action` without drawing sticky actions. The frames do not count toward the episode."""
    return ScriptCommand(ScriptOp.HOLD, frames, action)


def select_until(condition: Expr, frames: int = 2) -> list[ScriptStep]:
    """Returns the usual mode selection script: press SELECT until `condition` is true, then RESET."""
    return [ScriptLoop(condition, [hold_select(frames)]), RESET]
