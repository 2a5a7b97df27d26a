"""The best of several runs."""

import time


def best(work, runs=3):
    """The fewest seconds that `work` took, and what it gave."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result
