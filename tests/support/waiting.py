"""Waits for another thread or process to get somewhere."""

import time

TIMEOUT = 90  # seconds; only a failing test waits it out, so it allows for a busy machine


def wait_until(condition, what="the condition", *, seconds=TIMEOUT, every=0.02, log=None):
    """Returns the condition's first true value, or raises TimeoutError, which quotes `log()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}" + (f":\n{log()}" if log else ""))
        time.sleep(every)
    return value
