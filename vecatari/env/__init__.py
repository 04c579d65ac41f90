"""The Gymnasium interfaces: the vector env over a backend, and the single env over one console."""

from vecatari.env.registration import make_registered_env

_refuse_single_env = make_registered_env  # The entry point in the `spec` of envs that version 0.1.0 pickled.

__all__ = ["_refuse_single_env", "make_registered_env"]
