"""Keeps apart what CUDA does not let threads do at once, also without gpuguard."""

import contextlib
import threading

changed = threading.Condition()
under_way = []


@contextlib.contextmanager
def turn(kind):
    """Runs beside others of its kind only. Making a cuFFT plan can wait for the whole device, and
    so can emptying a cache. That would end another thread's capture."""
    with changed:
        changed.wait_for(lambda: set(under_way) <= {kind})
        under_way.append(kind)
    try:
        yield
    finally:
        with changed:
            under_way.remove(kind)
            changed.notify_all()
