"""The episode logic of one env on either engine: resets, frame skip, lives, rewards and autoreset."""
