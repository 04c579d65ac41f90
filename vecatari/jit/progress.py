"""Reports a build on standard error: with a progress bar on a terminal, and otherwise with one log message."""

import contextlib
import logging
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from vecatari.jit.cache import get_cache_directory

_WARNING_DELAY_SECONDS = 2.0
_MAX_LISTED_NAMES = 3
_BAR_FORMAT = "vecatari: compiling {n}/{total} |{bar:20}| {elapsed} {desc}"

# Messages are warnings that name the package, because logging's default handler prints only the text of warnings.
_logger = logging.getLogger(__name__)

ProgressCallback = Callable[[int, Sequence[str]], None]
"""Takes the number of finished entries, and the names of those that this process is building."""


def report_progress(names: Sequence[str]) -> contextlib.AbstractContextManager[ProgressCallback]:
    """Returns a context for the build of the entries `names`. The logger's level also controls the progress bar."""
    if _is_terminal() and _logger.isEnabledFor(logging.WARNING):
        return _show_progress_bar(len(names))
    return _log_after_delay(names)


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # It is None, a minimal replacement, or closed.
        return False


def create_progress_bar(**tqdm_options: Any) -> Any:
    """Returns a tqdm bar on standard error."""
    from tqdm import tqdm  # Deferred, since a warm start does not need it.

    class ProgressBar(tqdm):
        # tqdm's defaults would leave a monitor thread and a multiprocessing semaphore behind.
        monitor_interval = 0
        _lock = threading.RLock()

    return ProgressBar(**tqdm_options)


@contextlib.contextmanager
def _show_progress_bar(entry_count: int) -> Iterator[ProgressCallback]:
    def update_bar(finished_count: int, active_names: Sequence[str]) -> None:
        bar.n = finished_count
        bar.set_description_str(_format_names(active_names) or "waiting for another process")

    with create_progress_bar(total=entry_count, bar_format=_BAR_FORMAT, leave=False) as bar:
        yield update_bar


@contextlib.contextmanager
def _log_after_delay(names: Sequence[str]) -> Iterator[ProgressCallback]:
    message = "vecatari: compiling %s for this processor; the result will be cached in %s"
    arguments = [message, _format_names(names), get_cache_directory()]
    timer = threading.Timer(_WARNING_DELAY_SECONDS, _logger.warning, arguments)
    timer.start()
    try:
        yield lambda finished_count, active_names: None
    finally:
        timer.cancel()
        timer.join()


def _format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
