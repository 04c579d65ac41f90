"""The emulators, which reset a console, advance it by one frame and render its screen. They contain no RL logic."""
