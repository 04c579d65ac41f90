"""Defines the actions and the controller types."""

import enum


class Action(enum.IntEnum):
    """The 18 joystick actions, with the integer values that ALE gives them."""

    NOOP = 0
    FIRE = 1
    UP = 2
    RIGHT = 3
    LEFT = 4
    DOWN = 5
    UPRIGHT = 6
    UPLEFT = 7
    DOWNRIGHT = 8
    DOWNLEFT = 9
    UPFIRE = 10
    RIGHTFIRE = 11
    LEFTFIRE = 12
    DOWNFIRE = 13
    UPRIGHTFIRE = 14
    UPLEFTFIRE = 15
    DOWNRIGHTFIRE = 16
    DOWNLEFTFIRE = 17


ALL_ACTIONS = tuple(Action)

RESET_SWITCH = 40
"""ALE's action value for the console's RESET switch. Only a start-up script may `hold` it."""


class Controller(enum.IntEnum):
    """The type of controller that is plugged into a port."""

    JOYSTICK = 0
    PADDLES = 1
