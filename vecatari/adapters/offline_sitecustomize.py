"""The `sitecustomize` module of each Python process under `vecatari.adapters.offline`, which copies this file.

Ray queries cloud metadata addresses unless `os.path.expanduser("~/ray_bootstrap_config.yaml")` exists. Redirecting that
one path to a private file prevents the queries, and leaves `HOME` and its contents as they are.
"""

import importlib
import os
import sys
from typing import Any

_DIRECTORY = os.path.dirname(__file__)
_BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"
_original_expanduser = os.path.expanduser


def _expand_user(path: Any) -> Any:
    if isinstance(path, str) and path == "~/" + _BOOTSTRAP_CONFIG:
        return os.path.join(_DIRECTORY, _BOOTSTRAP_CONFIG)
    return _original_expanduser(path)


if __name__ == "sitecustomize":
    os.path.expanduser = _expand_user
    # Run the `sitecustomize` that this one shadows. If there is none, `site` ignores the ImportError.
    sys.path.remove(_DIRECTORY)
    del sys.modules[__name__]
    importlib.import_module(__name__)
