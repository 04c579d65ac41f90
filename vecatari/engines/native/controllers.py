"""Converts an action to levels on the console's input pins: a joystick or a paddle, and the console switches."""

import numpy as np

from vecatari.engines.native.structs import ALWAYS_HIGH, GAME, MAX_TIME, Console, Game
from vecatari.hardware.actions import RESET_SWITCH, Action, Controller
from vecatari.jit import inline, kernel, to_int64
from vecatari.jit.pointers import as_struct

PADDLE_MIN = 27_450
_PADDLE_SPEED = 23_000
_PADDLES = int(Controller.PADDLES)

# A joystick's directions are in the order of SWCHA's bits. A pin is low while its switch is closed.
_UP, _DOWN, _LEFT, _RIGHT, _FIRE = 0x01, 0x02, 0x04, 0x08, 0x10
_RESET, _SELECT = 0x01, 0x02
_SWITCH_BITS = {"UP": _UP, "DOWN": _DOWN, "LEFT": _LEFT, "RIGHT": _RIGHT, "FIRE": _FIRE}
_CLOSED_SWITCHES = np.array(
    [sum(bit for name, bit in _SWITCH_BITS.items() if name in action.name) for action in Action], np.int64
)


@inline
def center_paddle(console: Console) -> None:
    console.machine.controllers.paddle = _get_paddle_center(as_struct(console.game, GAME))


@inline
def _get_paddle_center(game: Game) -> int:
    return (PADDLE_MIN + game.paddle_max) // 2


@kernel
def apply_action(console: Console, action: int, strength: float) -> None:
    """Sets the pins for one frame. `action` may also be RESET_SWITCH."""
    game, controls, pins = as_struct(console.game, GAME), console.machine.controllers, console.pins
    closed_switches = 0 if action == RESET_SWITCH else _CLOSED_SWITCHES[action]
    reset_pins(console, _RESET if action == RESET_SWITCH else 0)
    if game.left != _PADDLES:
        pins.swcha ^= (closed_switches & 0xF) << (0 if game.swap_ports else 4)
        pins.buttons[game.swap_ports] = 0 if closed_switches & _FIRE else 0x80
        return

    resistance_delta = to_int64(np.float32(_PADDLE_SPEED) * abs(strength))
    resistance = controls.paddle + (
        resistance_delta if closed_switches & _LEFT else -resistance_delta if closed_switches & _RIGHT else 0
    )
    controls.paddle = min(max(resistance, PADDLE_MIN), to_int64(game.paddle_max))
    pins.charge_times[game.swap_paddles] = _compute_charge_time(controls.paddle)
    if closed_switches & _FIRE:
        pins.swcha ^= (_LEFT if game.swap_paddles else _RIGHT) << 4


@inline
def press_select(console: Console) -> None:
    reset_pins(console, _SELECT)


@kernel
def reset_pins(console: Console, console_switches: int) -> None:
    """Releases every button and direction, and closes only the switches in the SWCHB mask `console_switches`."""
    game, pins = as_struct(console.game, GAME), console.pins
    pins.swcha = 0xFF
    pins.swchb = console.difficulty << 6 | 0x3F ^ console_switches
    pins.buttons[0] = pins.buttons[1] = 0x80
    for pin in range(4):
        pins.charge_times[pin] = ALWAYS_HIGH if (game.left if pin < 2 else game.right) == _PADDLES else MAX_TIME
    if game.left == _PADDLES and console.machine.controllers.paddle:  # It is 0 until the first reset of a game.
        pins.charge_times[game.swap_paddles] = _compute_charge_time(console.machine.controllers.paddle)
        pins.charge_times[1 - game.swap_paddles] = _compute_charge_time(_get_paddle_center(game))


@inline
def _compute_charge_time(ohms: int) -> int:
    """Returns the cycles in which a paddle with a resistance of `ohms` charges its capacitor.

    The time is 1.6 RC with C = 0.01 microfarads. The order of the multiplications determines the rounding.
    """
    return to_int64(1.6 * ohms * 0.01e-6 * 1.19e6)
