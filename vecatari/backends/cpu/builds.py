"""Lists the machine code that a CPU batch runs on, and builds it with as many processes as the machine allows."""

from collections.abc import Iterable

from vecatari.backends.cpu import work_queue
from vecatari.backends.cpu.resource_limits import get_available_memory, get_cpu_count, unpin_thread
from vecatari.batch import bindings
from vecatari.engines.base import Engine
from vecatari.episode import kernels
from vecatari.games.spec import GameSpec
from vecatari.jit import compiler_process, scheduler
from vecatari.jit.build_job import BuildJob
from vecatari.preprocessing import rgb

_MAX_MEMORY_FRACTION = 0.5  # Of the available memory, for all compiler processes together.


def list_build_jobs(engine_type: type[Engine], game: GameSpec) -> list[BuildJob]:
    """Returns the job of every object file that is needed to step and render `game` on `engine_type`."""
    libraries = (kernels.LIBRARY, work_queue.LIBRARY, bindings.LIBRARY, rgb.LIBRARY)
    return [*engine_type.list_build_jobs(game), *(library.build_job for library in libraries)]


def build_in_parallel(jobs: Iterable[BuildJob]) -> None:
    """Loads the artifacts of `jobs` from the cache, and builds those that are missing."""
    with unpin_thread():
        scheduler.run_jobs(jobs, _get_process_limit)


def _get_process_limit() -> int:
    memory_bytes = int(get_available_memory() * _MAX_MEMORY_FRACTION)
    return min(get_cpu_count(), memory_bytes // compiler_process.PEAK_MEMORY_BYTES)
