"""Defines the action sets and difficulties that several catalog entries share."""

from vecatari.hardware.actions import Action


def parse_actions(names: str) -> tuple[Action, ...]:
    """Returns the actions in the space-separated `names`, in ascending order."""
    return tuple(sorted(Action[name] for name in names.split()))


def exclude_actions(names: str) -> tuple[Action, ...]:
    """Returns all actions except those in the space-separated `names`, in ascending order."""
    return tuple(sorted(set(Action) - set(parse_actions(names))))


FOUR_WAYS = parse_actions("NOOP UP RIGHT LEFT DOWN")
FOUR_WAYS_OR_FIRE = parse_actions("NOOP FIRE UP RIGHT LEFT DOWN")
FOUR_WAYS_FIRING = parse_actions("NOOP FIRE UP RIGHT LEFT DOWN UPFIRE RIGHTFIRE LEFTFIRE DOWNFIRE")
EIGHT_WAYS = parse_actions("NOOP UP RIGHT LEFT DOWN UPRIGHT UPLEFT DOWNRIGHT DOWNLEFT")
EIGHT_WAYS_OR_FIRE = tuple(sorted((*EIGHT_WAYS, Action.FIRE)))
SIDEWAYS_OR_FIRE = parse_actions("NOOP FIRE RIGHT LEFT")
SIDEWAYS_FIRING = parse_actions("NOOP FIRE RIGHT LEFT RIGHTFIRE LEFTFIRE")
VERTICAL_OR_FIRE = parse_actions("NOOP FIRE UP DOWN")
VERTICAL_FIRING = parse_actions("NOOP FIRE UP DOWN UPFIRE DOWNFIRE")

# Bit 0 of a difficulty is the left switch, and bit 1 the right.
LEFT_SWITCH = (0, 1)
RIGHT_SWITCH = (0, 2)
BOTH_SWITCHES = (0, 1, 2, 3)
