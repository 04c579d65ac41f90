"""Invalid calls on two Pong envs, as `(call, exception type, message pattern)`."""

import numpy as np

INVALID_CALLS = [
    (lambda envs: envs.step([0, 6]), ValueError, "action 6 for env 1 .* 0 to 5"),
    (lambda envs: envs.step([0, -1]), ValueError, "action -1 for env 1 .* 0 to 5"),
    (lambda envs: envs.step(np.int32([0, 2**31 - 1])), ValueError, "action 2147483647 for env 1 .* 0 to 5"),
    (lambda envs: envs.step([0, 2**70]), TypeError, "actions must be integers"),
    (lambda envs: envs.step([0, 1.5]), TypeError, "actions must be integers"),
    (lambda envs: envs.step([True, False]), TypeError, "actions must be integers"),
    (lambda envs: envs.step([0]), ValueError, r"shape \(2,\)"),
    (lambda envs: envs.step([[0], [0]]), ValueError, r"shape \(2,\)"),
    (lambda envs: envs.step([0, [0]]), ValueError, r"shape \(2,\)"),
    (lambda envs: envs.step(None), ValueError, r"shape \(2,\)"),
    (lambda envs: envs.send([6], [1]), ValueError, "action 6 for env 1"),
    (lambda envs: envs.send([0], [2]), ValueError, "env_ids must be from 0 to 1"),
    (lambda envs: envs.send([0, 0], [1, 1]), ValueError, "env 1 more than once"),
    (lambda envs: envs.send([], []), ValueError, "at least one"),
    (lambda envs: envs.recv(), RuntimeError, "call send"),
    (lambda envs: envs.reset(seed=-1), ValueError, "seed must be 0 or more"),
    (lambda envs: envs.reset(seed=1.0), TypeError, "seed must be an integer"),
    (lambda envs: envs.reset(seed=[1]), ValueError, "list of 2"),
    (lambda envs: envs.reset(seed=[1, -1]), ValueError, r"seed\[1\]"),
    (lambda envs: envs.reset(options={"mask": None}), TypeError, "reset_mask"),
    (lambda envs: envs.reset(options=[True, True]), TypeError, "must be a dict"),
    (lambda envs: envs.reset(options={"reset_mask": [0, 1]}), TypeError, "booleans"),
    (lambda envs: envs.reset(options={"reset_mask": [True]}), ValueError, r"shape \(2,\)"),
    (lambda envs: envs.set_ram(2, 0, 0), ValueError, "env must be from 0 to 1"),
    (lambda envs: envs.set_ram(0, 128, 0), ValueError, "address must be from 0 to 127"),
    (lambda envs: envs.set_ram(0, 0, 256), ValueError, "value must be from 0 to 255"),
    (lambda envs: envs.get_screens([-1]), ValueError, "indices must be from 0 to 1"),
    (lambda envs: envs.render(), RuntimeError, "render_mode"),
]
