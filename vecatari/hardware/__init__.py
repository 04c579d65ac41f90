"""Constants and data structures of the Atari 2600 that both engines and the preprocessing share."""
