"""The dimensions of the screen, the frame rate and the size of the RAM."""

SCREEN_WIDTH = 160

MAX_SCREEN_HEIGHT = 250

PADDED_ROW_COUNT = 256  # MAX_SCREEN_HEIGHT, rounded up to a multiple of the vector size.

RAM_SIZE = 128

CONSOLE_FPS = 60
