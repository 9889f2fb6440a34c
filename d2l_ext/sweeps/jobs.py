"""Hand a sweep's pieces to joblib, show how far it is, and stop them all on an interrupt."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import LokyBackend, get_active_backend
from tqdm import tqdm

QUIET_SECONDS = 3  # a shorter sweep shows no progress


class Signal:
    """Threads cannot be killed, so each looks here between steps."""

    stopped = False

    def check(self) -> None:
        if self.stopped:
            raise InterruptedError("the sweep was stopped")


def workers() -> int:
    """All the cores, unless `joblib.parallel_config` says otherwise."""
    backend, chosen = get_active_backend()
    return max(1, backend.effective_n_jobs(chosen or -1)) if chosen else cpu_count()


def results(
    job_for: Callable[[Any], Any], pieces: Sequence[Any], in_threads: bool
) -> Iterator[Any]:
    """Of `job_for(piece)(signal)`, in any order. Jobs that hold Python's lock get no threads."""
    signal, pool = Signal(), ThreadPoolExecutor(workers())
    backend, chosen = get_active_backend()
    count = min(workers(), len(pieces)) if in_threads and not chosen else None
    try:
        if count and count > 1 and isinstance(backend, LokyBackend):  # so none was chosen
            # joblib looks for results a hundred times a second, which a short sweep would feel.
            started = (pool.submit(lambda x: job_for(x)(signal), piece) for piece in pieces)
            yield from (future.result() for future in as_completed(started))
        else:
            parallel = Parallel(
                count, prefer="threads", return_as="generator_unordered", batch_size=1
            )
            yield from parallel(delayed(job_for(piece))(signal) for piece in pieces)
    finally:
        signal.stopped = True
        pool.shutdown(cancel_futures=True)


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], Any]]:
    """Gives the function to call with each number of finished runs."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if not hasattr(shell, "kernel"):
        with tqdm(total=total, unit="run", delay=QUIET_SECONDS, leave=False) as bar:
            yield bar.update
        return
    from IPython.display import display

    # Only updates carry text, and the last one empties it, so nbval never sees a slow machine.
    output, started, done = None, time.perf_counter(), 0
    due = started + QUIET_SECONDS

    def update(runs: int) -> None:
        nonlocal output, done, due
        done += runs
        if (now := time.perf_counter()) > due and done < total:
            output = output or display({}, raw=True, display_id=True)
            due, line = now + 0.5, tqdm.format_meter(done, total, now - started, unit="run")
            output.update({"text/plain": line}, raw=True)

    try:
        yield update
    finally:
        if output:
            output.update({}, raw=True)
