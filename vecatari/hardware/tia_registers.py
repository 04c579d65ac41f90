"""Defines the TIA's register addresses and its timing."""

from typing import Any

from vecatari.jit import inline

CYCLES_PER_LINE = 76
CLOCKS_PER_LINE = 228
HBLANK = 68  # The color clocks of horizontal blank at the start of each line.
HMOVE_BLANK = 8  # The color clocks by which HMOVE can extend the horizontal blank.
HMOVE_BLANK_END = HBLANK + HMOVE_BLANK

VSYNC, VBLANK, WSYNC, RSYNC, NUSIZ0, NUSIZ1, COLUP0, COLUP1 = range(0x00, 0x08)
COLUPF, COLUBK, CTRLPF, REFP0, REFP1, PF0, PF1, PF2 = range(0x08, 0x10)
RESP0, RESP1, RESM0, RESM1, RESBL = range(0x10, 0x15)
GRP0, GRP1, ENAM0, ENAM1, ENABL = range(0x1B, 0x20)
HMP0, HMP1, HMM0, HMM1, HMBL, VDELP0, VDELP1, VDELBL = range(0x20, 0x28)
RESMP0, RESMP1, HMOVE, HMCLR, CXCLR = range(0x28, 0x2D)
REGISTER_COUNT = 0x40

# Read addresses. Addresses 0 to 7 hold the collision latches.
INPT0, INPT4, INPT5 = 0x08, 0x0C, 0x0D

SIGNIFICANT_BITS = {
    VBLANK: 0x82,
    PF0: 0xF0,
    **dict.fromkeys((PF1, PF2, GRP0, GRP1), 0xFF),
    **dict.fromkeys((NUSIZ0, NUSIZ1, CTRLPF), 0x37),
    **dict.fromkeys((COLUP0, COLUP1, COLUPF, COLUBK), 0xFE),
    **dict.fromkeys((REFP0, REFP1), 0x08),
    **dict.fromkeys((ENAM0, ENAM1, ENABL, RESMP0, RESMP1), 0x02),
    **dict.fromkeys((VDELP0, VDELP1, VDELBL), 0x01),
    **dict.fromkeys((HMP0, HMP1, HMM0, HMM1, HMBL), 0),
}
"""For each register that stores a value, the bits whose change has an immediate effect."""


@inline
def get_effective_clock(register: int, now: Any) -> Any:
    """Returns the color clock at which a write to `register` on cycle `now` takes effect.

    `now` is an integer in kernels, and a symbolic value in the code generator.
    """
    clock = 3 * now
    if PF0 <= register <= PF2:
        return (clock + 1 | 3) + 1  # The next playfield cell that starts at least two clocks on.
    if NUSIZ0 <= register <= NUSIZ1 or RESM0 <= register <= RESM1:
        return clock + 8
    if register == VBLANK or REFP0 <= register <= REFP1 or GRP0 <= register <= GRP1:
        return clock + 1
    return clock


@inline
def get_wsync_stall(now: int) -> int:
    """Returns the cycles from `now` to the start of the next line, or 0 if a line starts at `now`, as in ALE."""
    return CYCLES_PER_LINE - 1 - (now + CYCLES_PER_LINE - 1) % CYCLES_PER_LINE
