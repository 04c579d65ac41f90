"""Tiles frames, and displays them in a window or writes them to a video file."""
