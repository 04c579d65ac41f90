"""Delivers signals in the middle of calls on two Pong envs, and reads the state that a handler sees."""

import contextlib
import pickle
import signal
import sys
import threading
import time

import numpy as np

from tests.support.trajectories import compute_digest, play_trajectory, split_rows

USER_SIGNAL = signal.SIGBREAK if sys.platform == "win32" else signal.SIGUSR1
ACTIONS = [2, 3]
CALLS = {
    "step": lambda envs, states: split_rows(envs.step(ACTIONS)),
    "send": lambda envs, states: envs.send(ACTIONS),
    "recv": lambda envs, states: split_rows(envs.recv()),
    "reset": lambda envs, states: split_rows(envs.reset()),
    "masked_reset": lambda envs, states: split_rows(envs.reset(options={"reset_mask": np.array([False, True])})),
    "restore_state": lambda envs, states: split_rows(envs.restore_state(states[::-1])),
    "set_ram": lambda envs, states: envs.set_ram(1, 13, 7),
    "clone_state": lambda envs, states: envs.clone_state([1, 0]),
    "get_screens": lambda envs, states: list(map(compute_digest, envs.get_screens())),
}


def signal_main_thread(signal_number):
    if sys.platform == "win32":  # There, the C handler of a real Ctrl-C also runs on another thread.
        signal.raise_signal(signal_number)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal_number)


@contextlib.contextmanager
def install_handler(handler, signal_number=USER_SIGNAL):
    previous_handler = signal.signal(signal_number, lambda *unused: handler())
    try:
        yield
    finally:
        signal.signal(signal_number, previous_handler)


def read_envs(envs):
    """Returns the state of `envs` as every read-only method reports it.

    The subset of screens is read first, because that overwrites the most scratch memory of the interrupted call.
    """
    return (
        compute_digest(envs.get_screens([1])[0]),
        pickle.dumps(envs),
        envs.get_ram().tobytes(),
        compute_digest(envs.render()[0]),
    )


def prepare_call(envs, name):
    """Returns the call `name`, and a function that puts the envs in the state before it."""
    play_trajectory(envs, 20)
    states = envs.clone_state()

    def rewind():
        envs.restore_state(states)
        if name == "recv":
            envs.send(ACTIONS)

    rewind()
    return lambda: CALLS[name](envs, states), rewind


def interrupt_when(is_ready):
    """Sends SIGINT to the main thread once `is_ready()` returns True."""

    def wait_and_interrupt():
        while not is_ready():
            time.sleep(0.001)
        signal_main_thread(signal.SIGINT)

    threading.Thread(target=wait_and_interrupt, daemon=True).start()
