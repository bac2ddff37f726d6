"""The test errors of Breiman's paper, by its protocol: python benchmarks/breiman.py DATA_FOLDER"""

import argparse
import math

import numpy as np
from workloads import read_frame, split_rows

from quickwood import RandomForestClassifier

# Forest-RI and Forest-RC errors in percent, from public transcriptions of Breiman, "Random Forests" (2001).
PUBLISHED = {
    "glass": (20.6, 24.4),
    "breast_cancer": (2.9, 3.1),
    "diabetes": (24.2, 23.0),
    "sonar": (15.9, 13.6),
    "vowel": (3.4, 3.3),
    "ionosphere": (7.1, 5.5),
    "vehicle": (25.8, 23.1),
    "german_credit_numeric": (24.4, 22.8),
    "image": (2.1, 1.6),
    "ecoli": (12.8, 12.9),
    "votes": (4.1, 4.1),
    "liver": (25.1, 27.3),
    "letters": (3.5, 3.4),
    "sat_images": (8.6, 9.1),
    "zip_code": (6.3, 6.2),
}
FIXED_TRAINING_ROWS = {"letters": 15_000, "sat_images": 4435, "zip_code": 7291}


def held_out_error(X, y, train, test, choices, **parameters):
    """Of the forest, among those with each of `choices` features per node, with the least out-of-bag error."""
    forests = [
        RandomForestClassifier(max_features=choice, voting="hard", oob_score=True, **parameters).fit(
            X.iloc[train], y[train]
        )
        for choice in choices
    ]
    return 100 * (1 - max(forests, key=lambda forest: forest.oob_score_).score(X.iloc[test], y[test]))


def errors(folder, name, repeats):
    X, y = read_frame(folder, name)
    if name == "votes":  # Forest-RC sums numbers, so yes and no become 1 and 0
        X = X.apply(lambda column: column.factorize(sort=True)[0]).where(X.notna())
    if name in FIXED_TRAINING_ROWS:
        splits = [np.split(np.arange(len(y)), [FIXED_TRAINING_ROWS[name]])]
    else:
        splits = [split_rows(len(y), seed, test_share=0.1) for seed in range(repeats)]
    n_trees, results = 200 if name == "zip_code" else 100, []
    for seed, (train, test) in enumerate(splits):
        shared = {"n_estimators": n_trees, "random_state": seed}
        inputs = held_out_error(X, y, train, test, (1, int(math.log2(X.shape[1]) + 1)), **shared)
        results.append((inputs, held_out_error(X, y, train, test, (2, 8), n_combined_features=3, **shared)))
    return np.mean(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--repeats", type=int, default=100)
    options = parser.parse_args()
    print("| data | Forest-RI | paper | Forest-RC | paper |\n|---|---|---|---|---|")
    rows = []
    for name, published in PUBLISHED.items():
        ours = errors(options.folder, name, options.repeats)
        rows.append((ours[0], published[0], ours[1], published[1]))
        print("| {} | {:.1f} | {:.1f} | {:.1f} | {:.1f} |".format(name, *rows[-1]), flush=True)
    print("| mean | {:.2f} | {:.2f} | {:.2f} | {:.2f} |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
