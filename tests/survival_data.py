"""Simulated lifetimes, and the textbook formulas spelled out row by row."""

import numpy as np


def simulate(n_rows, seed=0, n_causes=1, step=None, delayed=False):
    """X, y and each row's rate for each cause. The first feature sets one rate, and the second any other."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 4))
    rates = np.column_stack([np.where(X[:, cause] > 0.5, 1.5, 0.3) for cause in range(n_causes)])
    lasted, entries = random.exponential(1 / rates), random.random(n_rows) * (random.random(n_rows) < 0.7) * delayed
    watched = entries + random.exponential(2, n_rows)
    if step:
        lasted, watched, entries = (np.ceil(own / step) * step for own in (lasted, watched, entries))
    first = lasted.min(axis=1)
    y = {"event": (first <= watched) * (lasted.argmin(axis=1) + 1), "time": np.minimum(first, watched)}
    seen = y["time"] > entries
    y |= {"entry": entries} if delayed else {}
    return X[seen], rows_of(y, seen), rates[seen]


def rows_of(y, rows):
    return {name: own[rows] for name, own in y.items()}


def life_table(y, weights, times, n_causes):
    """Who is at risk at each time, as (rows, times), and each cause's hazard, as (causes, times)."""
    at_risk = (y["time"][:, None] >= times) & (y.get("entry", -1 + 0 * y["time"])[:, None] < times)
    events = [(weights * (y["event"] == cause + 1)) @ (y["time"][:, None] == times) for cause in range(n_causes)]
    return at_risk, np.array(events) / np.maximum(weights @ at_risk, 1e-300)


def naive_curves(y, weights, times, n_causes):
    """Nelson-Aalen, Kaplan-Meier and Aalen-Johansen. `times` must hold every event time."""
    hazards = life_table(y, weights, times, n_causes)[1]
    alive = np.cumprod(1 - hazards.sum(axis=0))
    return hazards.sum(axis=0).cumsum(), alive, (np.append(1, alive[:-1]) * hazards).cumsum(axis=1)


def naive_concordance(y, risks, weights, cause=1):
    right = total = 0.0
    for i in np.flatnonzero(y["event"] == cause):
        for j in range(len(risks)):
            outlasts = y["time"][j] > y["time"][i] or (y["time"][j] == y["time"][i] and not y["event"][j])
            has_entered = "entry" not in y or y["entry"][j] < y["time"][i]
            if has_entered and (outlasts or y["event"][j] not in (0, cause)):
                gap = risks[i] - risks[j]
                right += weights[i] * weights[j] * (0.5 if abs(gap) <= 1e-8 else gap > 0)
                total += weights[i] * weights[j]
    return right / total
