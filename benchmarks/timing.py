"""Timing on a noisy machine."""

import time

import numpy as np


def best_time(function, *args, budget=0.5, most=20):
    """The least time, in seconds, of as many calls as fit in the budget, and at least one."""
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(list(ratios)))))
