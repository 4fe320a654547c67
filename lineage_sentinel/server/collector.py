"""Spares a command the garbage collector's passes over a large store."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A plan keeps nearly all that it makes, so the passes would find nothing to free."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def collecting_rarely(in_flight: int) -> Iterator[None]:
    """Work that ends frees its own objects, so wait for more new ones than can be in flight."""
    usual = gc.get_threshold()
    gc.set_threshold(in_flight, 2, 2)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
