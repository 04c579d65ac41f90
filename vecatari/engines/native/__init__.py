"""The native Atari 2600 emulator. It reproduces ALE's behavior, including where ALE differs from the hardware."""
