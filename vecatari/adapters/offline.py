"""Runs a command without network access: `python -m vecatari.adapters.offline COMMAND...`.

Even with its dashboard and usage statistics off, Ray asks cloud metadata addresses and the DNS resolver about its host.
The command gets a network namespace with only loopback, and a process namespace that kills its leftover processes.
It keeps the user's home directory. This needs Linux, `unshare` and user namespaces.
"""

import contextlib
import importlib.resources
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ray.cluster_utils import Cluster

_UNSHARE_COMMAND = ("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc")
_RAY_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"  # See offline_sitecustomize.py.
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def build_command(arguments: Sequence[str]) -> list[str]:
    """Returns the command line that runs `arguments` in the isolated namespaces."""
    return [
        *_UNSHARE_COMMAND,
        sys.executable,
        "-c",
        f"import {__spec__.name} as offline; offline._run_in_namespace()",
        *arguments,
    ]


def get_unavailable_reason() -> str | None:
    """Returns the reason why this machine cannot create the namespaces, or None if it can."""
    try:
        probe = subprocess.run([*_UNSHARE_COMMAND, "cat", "/proc/net/dev"], capture_output=True, text=True)
    except FileNotFoundError:
        return "cannot make a network namespace: unshare is not installed"
    if probe.returncode:
        return f"cannot make a network namespace: {probe.stderr.strip()}"
    return None if probe.stdout.count(":") == 1 else "a new network namespace has interfaces other than loopback"


def require_isolation() -> None:
    """Raises RuntimeError unless this process runs under the wrapper. Call it before starting Ray."""
    is_configured = _RAY_VARIABLES.items() <= os.environ.items() and os.path.exists(
        os.path.expanduser(f"~/{_BOOTSTRAP_CONFIG}")
    )
    if not (is_configured and _has_only_loopback()):
        raise RuntimeError(
            f"this starts Ray, which would contact external hosts: run it under python -m {__spec__.name}"
        )


@contextlib.contextmanager
def cluster(nodes: int, cpus: int = 1) -> Iterator["Cluster"]:
    """Starts a Ray cluster whose nodes are all on this machine, and connects to it until the context exits.

    Args:
        nodes: The number of nodes.
        cpus: The number of CPUs that each node declares.

    Yields:
        The running cluster.

    Raises:
        RuntimeError: If the process does not run under `python -m vecatari.adapters.offline`.
    """
    require_isolation()
    import ray
    from ray.cluster_utils import Cluster

    ray_cluster = Cluster()
    try:
        for _ in range(nodes):
            ray_cluster.add_node(num_cpus=cpus, include_dashboard=False)
        ray.init(address=ray_cluster.address, include_dashboard=False)
        yield ray_cluster
    finally:
        ray.shutdown()
        ray_cluster.shutdown()


def _has_only_loopback() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


@contextlib.contextmanager
def _prepare_environment() -> Iterator[dict[str, str]]:
    """Yields the command's environment variables. Afterwards it deletes only the files that it created itself."""
    # In a shared RAY_TMPDIR, `ray.init()` would find the address of a cluster outside the namespace.
    ray_directory = tempfile.mkdtemp(prefix="ray")
    try:
        with tempfile.TemporaryDirectory(prefix="vecatari-site-") as site_directory:
            hook_source = importlib.resources.files("vecatari.adapters").joinpath("offline_sitecustomize.py")
            Path(site_directory, "sitecustomize.py").write_bytes(hook_source.read_bytes())
            Path(site_directory, _BOOTSTRAP_CONFIG).write_text("{}\n")
            python_path = os.pathsep.join(filter(None, [site_directory, os.environ.get("PYTHONPATH")]))
            yield {"RAY_TMPDIR": ray_directory, **os.environ, **_RAY_VARIABLES, "PYTHONPATH": python_path}
    finally:
        with contextlib.suppress(OSError):  # Not empty: it holds Ray's logs and the trials' working directories.
            os.rmdir(ray_directory)


def _run_in_namespace() -> None:
    import fcntl  # Windows has no fcntl, and `get_unavailable_reason` must work there.

    if not _has_only_loopback():
        sys.exit("the network namespace has interfaces other than loopback")
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # Ctrl-C reaches the command too. A KeyboardInterrupt here would kill it before it has saved its results.
    signal.signal(signal.SIGINT, lambda *unused: None)
    with _prepare_environment() as environment:
        try:
            sys.exit(subprocess.call(sys.argv[1:], env=environment))
        except OSError as error:
            sys.exit(f"cannot run {sys.argv[1]}: {error.strerror}")


if __name__ == "__main__":
    if reason := get_unavailable_reason() if sys.argv[1:] else f"usage: python -m {__spec__.name} COMMAND...":
        sys.exit(reason)
    # Inside, the user is root, which has a different home directory.
    os.environ.setdefault("HOME", os.path.expanduser("~"))
    os.execvp(_UNSHARE_COMMAND[0], build_command(sys.argv[1:]))
