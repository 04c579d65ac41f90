"""Defines the words of the TIA's line state.

A movable object's word holds its graphics in the low 8 bits and its placement (see `tia.patterns`) above them. The
playfield's word has one bit for each cell. The other words hold VBLANK's enable bit, the four colors, and CTRLPF's mode
bits.
"""

# The indices of the words. The five movable objects are in the order of their registers. An invisible one has word 0.
P0, P1, M0, M1, BL = range(5)
PF = 5  # One bit for each cell of four pixels, from the left.
BLANKED = 6
P0_COLOR, P1_COLOR, PF_COLOR, BK_COLOR = range(7, 11)
MODE = 11
WORD_COUNT = 12
SCORE, PRIORITY = 0x02, 0x04  # In MODE, as in CTRLPF.
