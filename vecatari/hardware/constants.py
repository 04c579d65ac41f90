"""The dimensions of the screen, the frame rate, the size of the RAM and the seed of its initial content."""

SCREEN_WIDTH = 160

MAX_SCREEN_HEIGHT = 250

PADDED_ROW_COUNT = 256  # MAX_SCREEN_HEIGHT, rounded up to a multiple of the vector size.

RAM_SIZE = 128

CONSOLE_FPS = 60

POWER_ON_SEED = 4753849  # ALE's `system_random_seed`, which seeds the power-on noise independently of the user's seed.
