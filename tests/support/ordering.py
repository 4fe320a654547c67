"""Starts the longest files first, each on a different one of xdist's workers.

A run ends with its last test, and a file that two workers share builds its fixtures twice.
"""

LONGEST = (
    "tests/failover/test_failover.py",
    "tests/demo/test_demo.py",
    "tests/demo/test_served.py",
    "tests/release/test_surface.py",
)


def longest_first(tests, workers):
    """`worksteal` deals equal stretches of the list. An idle worker takes from another's end."""
    by_file = {file: [] for file in LONGEST}
    rest, ordered = [], []
    for test in tests:
        by_file.get(test.nodeid.partition("::")[0], rest).append(test)
    for worker in range(workers):
        first = [test for file in LONGEST[worker::workers] for test in by_file[file]]
        stretch = (len(tests) - len(ordered)) // (workers - worker)
        more = max(0, stretch - len(first))
        ordered += first + rest[:more]
        del rest[:more]
    return ordered + rest
