"""Emulates the TIA, the Atari 2600's video chip, without sound.

Timing
    A line is 228 color clocks, three per CPU cycle: 68 of horizontal blank and then 160 pixels. The *beam* is the
    position up to which the TIA has been emulated, in color clocks since the start of the first displayed line. It
    advances only when the CPU accesses the TIA.

Objects
    The TIA displays five *movable objects* (the players P0 and P1, the missiles M0 and M1, and the ball BL) and the
    *playfield*, which is 40 *cells* of four pixels. Fifteen *collision latches* record which pairs have overlapped.

Line state
    The registers are reduced to twelve integer *words*: one for each movable object, and others for the playfield,
    VBLANK, the four colors and the priority mode. The line state determines all 160 pixels of a line on which no
    register changes. It is derived data, and is not saved in snapshots.

Write log
    A register write draws nothing. If it changes a word, it appends the *entry* (beam, word index, new value) to the
    open *log*. A log's initial line state and its entries determine every pixel in its range, apart from the HMOVE
    blanks, which are stored as one flag per row. A frame has one log, or several if it overflows the first.

    For example, a write of 0x44 to COLUBK at pixel 40 of row 10 appends (10 * 228 + 68 + 40, BK_COLOR, 0x44). A second
    write of 0x44 appends nothing.

Lazy collisions
    When the game reads a latch, the unchecked entries are replayed for the registers that it has ever read. The other
    latches are updated only for a snapshot, or when the next log is closed without a CXCLR in between. Until then,
    `tia.collisions` may lack some of their bits.

Lazy drawing
    A closed log is drawn only if its screen is observed, or if the next log for that screen does not cover it. It is
    compared with the log that the screen was last drawn from, and only the pixels that can differ are redrawn.

Modules, in reading order after `engines.native.line_state`, which defines the words
    patterns     The pixels that an object's word covers.
    log_entry    The encoding of an entry.
    objects      Derives the words from the registers, and appends entries.
    chip         Register reads and writes, which the bus calls.
    beam         Advances the beam, and handles line ends and frame boundaries.
    collisions   Replays a log to set the collision latches.
    compositing  Draws the pixels of one line state.
    drawing      Replays a log to draw a screen.
    frame_logs   Opens and closes logs, and decides when one must be drawn.
    overshoot    Reproduces the pixels that ALE writes past the beam.
"""
