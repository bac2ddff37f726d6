import numpy as np
import pandas as pd


def mixed_frame(n_rows):
    """Every kind of split: numbers, missing values, few levels, many levels, and thresholds beyond float32."""
    rng = np.random.default_rng(0)
    number, gaps = rng.normal(size=(2, n_rows))
    few, many, huge = (rng.integers(size, size=n_rows) for size in (4, 40, 9))
    amount = number + gaps * (few % 2) + many % 3 + rng.normal(size=n_rows) / 2
    X = pd.DataFrame(
        {
            "number": number,
            "gaps": np.where(rng.random(n_rows) < 0.15, np.nan, gaps),
            "few": np.array(list("wxyz"), object)[few],
            "many": [f"level {level:02}" for level in many],
            "wide": 1e9 + huge / 1000,
        }
    )
    labels = np.array(list("abc"), object)[np.digitize(amount, [0, 2])]
    return X, pd.DataFrame(
        {"amount": amount, "label": labels, "flag": (number > 0).astype(int), "side": np.where(gaps > 0, "up", "down")}
    )
