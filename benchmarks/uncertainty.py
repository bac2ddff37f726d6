"""Quantile forests against the quantile-forest package: python benchmarks/uncertainty.py DATA_FOLDER

With --study, the coverage of intervals and sets and the pinball loss, over 20 splits. That takes some minutes.
"""

import argparse
import math
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from quantile_forest import RandomForestQuantileRegressor
from sklearn.metrics import mean_pinball_loss
from timing import best_time, geometric_mean
from workloads import as_codes, read_frame, split_rows

import quickwood

REGRESSION = ["boston_housing", "ames_housing", "abalone", "california_housing", "protein_casp", "nyc_flights"]
CLASSIFICATION = ["diabetes", "vehicle", "german_credit", "letters", "mammography", "adult"]
COVERAGES = (0.8, 0.9, 0.95)
QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]
CALIBRATION_SHARE = 0.25  # of the training rows, which split conformal holds out


def load(folder, name, most_rows):
    if name == "ames_housing":
        frame = pd.read_csv(Path(folder, "raw", "AmesHousing.txt"), sep="\t").drop(columns=["Order", "PID"])
        frame, y = frame.drop(columns="SalePrice"), frame["SalePrice"].to_numpy()
    else:
        frame, y = read_frame(folder, name)
    kept = np.random.default_rng(0).permutation(len(y))[:most_rows]
    return frame.iloc[kept], y[kept].astype(float) if name in REGRESSION else np.unique(y[kept], return_inverse=True)[1]


def load_numbers(folder, name, most_rows):
    """The peer takes neither text nor missing values, so both sides get codes and medians."""
    frame, y = load(folder, name, most_rows)
    X = as_codes(frame)
    return np.where(np.isnan(X), np.nanmedian(X, axis=0), X), y


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def slashed(numbers, form):
    return " / ".join(format(number, form) for number in numbers)


def pinball(model, X, y):
    predicted = model.predict(X, quantiles=QUANTILES)
    return np.mean([mean_pinball_loss(y, own, alpha=q) for q, own in zip(QUANTILES, predicted.T, strict=True)])


def quantile_forests(seed, **parameters):
    kinds = quickwood.QuantileForestRegressor, RandomForestQuantileRegressor
    return [kind(random_state=seed, n_jobs=-1, **parameters) for kind in kinds]


def report_speed(folder, most_rows):
    title = f"Quantile forests, with default parameters and at most {most_rows} rows."
    print_header(title, "set", "rows", "fit speed", "predict speed", "pinball loss / peer's", "cost of oob_score")
    ratios = []
    for name in REGRESSION:
        X, y = load_numbers(folder, name, most_rows)
        train, test = split_rows(len(y))
        ours, peer = quantile_forests(0)
        ours.fit(X[train], y[train]).predict(X[test], QUANTILES)  # compile
        fits = [best_time(model.fit, X[train], y[train]) for model in (ours, peer)]
        predicts = [best_time(model.predict, X[test], QUANTILES, budget=0.2) for model in (ours, peer)]
        loss = pinball(ours, X[test], y[test]) / pinball(peer, X[test], y[test])
        ours.set_params(oob_score=True).fit(X[train], y[train])  # compile
        calibrated = best_time(ours.fit, X[train], y[train], budget=1)
        ratios.append((fits[1] / fits[0], predicts[1] / predicts[0], loss, calibrated / fits[0]))
        print_row(name, len(y), *_format_ratios(*ratios[-1]))
    print_row("geometric mean", "", *_format_ratios(*map(geometric_mean, zip(*ratios, strict=True))))


def _format_ratios(fit, predict, loss, calibrated):
    return f"{fit:.1f}x", f"{predict:.1f}x", f"{loss:.3f}", f"{calibrated - 1:+.0%}"


def measure_intervals(X, y, seed):
    """For each coverage: the share covered, the same in the top fifth, our width and split conformal's."""
    train, test = split_rows(len(y), seed)
    model = quickwood.RandomForestRegressor(oob_score=True, random_state=seed).fit(X.iloc[train], y[train])
    held, rest = np.split(train, [round(len(train) * CALIBRATION_SHARE)])
    plain = quickwood.RandomForestRegressor(random_state=seed).fit(X.iloc[rest], y[rest])
    errors, predicted = np.sort(np.abs(plain.predict(X.iloc[held]) - y[held])), model.predict(X.iloc[test])
    for coverage in COVERAGES:
        low, high = model.predict_interval(X.iloc[test], coverage).T
        covered = (low <= y[test]) & (y[test] <= high)
        split_width = 2 * errors[math.ceil(round(coverage * (len(held) + 1), 6)) - 1]
        yield covered.mean(), covered[predicted >= np.quantile(predicted, 0.8)].mean(), np.mean(high - low), split_width


def measure_sets(X, y, seed):
    """For each coverage, without and with `per_class`: the share covered, the mean size, and each class's share."""
    train, test = split_rows(len(y), seed)
    model = quickwood.RandomForestClassifier(oob_score=True, random_state=seed).fit(X.iloc[train], y[train])
    for coverage in COVERAGES:
        sets = [model.predict_set(X.iloc[test], coverage, per_class=per_class) for per_class in (False, True)]
        covered = [chosen[np.arange(len(test)), y[test]] for chosen in sets]
        yield [
            [hits.mean(), chosen.sum(axis=1).mean(), *np.bincount(y[test], hits) / np.bincount(y[test])]
            for hits, chosen in zip(covered, sets, strict=True)
        ]


def mean_over_splits(measure, X, y, n_splits):
    return np.mean([list(measure(X, y, seed)) for seed in range(n_splits)], axis=0)


def report_intervals(folder, most_rows, n_splits):
    title = "Intervals at 80 / 90 / 95%."
    print_header(title, "set", "rows", "covered", "covered in the top fifth of predictions", "width / split conformal")
    for name in REGRESSION:
        X, y = load(folder, name, most_rows)
        covered, top, width, split_width = mean_over_splits(measure_intervals, X, y, n_splits).T
        print_row(
            name, len(y), slashed(100 * covered, ".1f"), slashed(100 * top, ".1f"), slashed(width / split_width, ".2f")
        )


def report_sets(folder, most_rows, n_splits):
    columns = "covered", "size", "worst class", "per_class: covered", "per_class: size", "per_class: worst class"
    print_header("Sets at 80 / 90 / 95%.", "set", "rows", *columns)
    for name in CLASSIFICATION:
        X, y = load(folder, name, most_rows)
        cells = []
        for means in mean_over_splits(measure_sets, X, y, n_splits).swapaxes(0, 1):
            worst = means[:, 2:].min(axis=1)
            cells += [slashed(100 * means[:, 0], ".1f"), slashed(means[:, 1], ".2f"), slashed(100 * worst, ".1f")]
        print_row(name, len(y), *cells)


def measure_pinball(X, y, seed):
    train, test = split_rows(len(y), seed)
    for model in quantile_forests(seed):
        yield pinball(model.fit(X[train], y[train]), X[test], y[test])


def report_pinball(folder, most_rows, n_splits):
    print_header(f"Pinball loss at {QUANTILES}.", "set", "rows", "ours", "peer", "ratio")
    for name in REGRESSION:
        X, y = load_numbers(folder, name, most_rows)
        ours, peer = mean_over_splits(measure_pinball, X, y, n_splits)
        print_row(name, len(y), f"{ours:.4g}", f"{peer:.4g}", f"{ours / peer:.3f}")


STUDIES = {"intervals": report_intervals, "sets": report_sets, "pinball": report_pinball}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--study", nargs="*", choices=STUDIES, help="some of the studies, or with no name all")
    parser.add_argument("--rows", type=int, help="larger sets are sampled down to this (20000; in a study 5000)")
    parser.add_argument("--splits", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", quickwood.UnseenLevelWarning)
    if options.study is None:
        report_speed(options.folder, options.rows or 20_000)
    else:
        for name in options.study or STUDIES:
            STUDIES[name](options.folder, options.rows or 5000, options.splits)


if __name__ == "__main__":
    main()
