"""The batch interface, of which the vector env, the single env, `xla()` and every adapter are views."""
