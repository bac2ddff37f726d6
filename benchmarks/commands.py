"""Each command beside a script that does its job: python benchmarks/commands.py DATA_FOLDER

Both sides run as whole processes on CSV files, with all cores. The scripts use pandas and scikit-learn.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from timing import best_time

SETS = {"adult": 2_000, "covertype_100k": 100_000}
READ = """
import pandas as pd
X = pd.read_csv("data.csv", engine="pyarrow"); y = X.pop("target")
for name in X.select_dtypes(exclude="number"):
    X[name] = X[name].astype("category").cat.codes
"""
LOAD = """
import pickle
model = pickle.load(open("model.pickle", "rb"))
"""
FIT = """
import pickle
from sklearn.ensemble import RandomForestClassifier
model = RandomForestClassifier(oob_score=True, n_jobs=-1).fit(X, y)
print(model.oob_score_, model.feature_importances_)
pickle.dump(model, open("model.pickle", "wb"), protocol=5)
"""
JOBS = {
    "fit data.csv --target target -o model.qw": READ + FIT,
    "predict model.qw data.csv -o out.csv": READ + LOAD + "pd.Series(model.predict(X)).to_csv('out.csv', index=False)",
    "evaluate model.qw data.csv": READ + LOAD + "print(model.score(X, y))",
    "explain model.qw data.csv": READ + LOAD + "import shap; print(shap.TreeExplainer(model).shap_values(X[:5]))",
    "show model.qw --tree 1": LOAD + "from sklearn.tree import export_text; print(export_text(model[0], max_depth=3))",
    "export model.qw -o out.tl": LOAD + "import treelite; treelite.sklearn.import_model(model).serialize('out.tl')",
}


def seconds(arguments, folder):
    def run():
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)

    return best_time(run, budget=5, most=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    data, cells = parser.parse_args().folder / "large", {command: [] for command in JOBS}
    for name, n_rows in SETS.items():
        with tempfile.TemporaryDirectory() as folder:
            pd.read_parquet(data / f"{name}.parquet")[:n_rows].to_csv(Path(folder, "data.csv"), index=False)
            for command, script in JOBS.items():
                arguments = ["-m", "quickwood", *command.split()]
                seconds(arguments, folder)  # to compile
                ours = seconds(arguments, folder)
                cells[command].append(f"{ours:.2f} s, {seconds(['-c', script], folder) / ours:.1f}x")
    print("| command |", " | ".join(f"{name}, {n_rows:,} rows" for name, n_rows in SETS.items()), "|\n|---|---|---|")
    for command, row in cells.items():
        print(f"| `{command.split()[0]}` |", " | ".join(row), "|")


if __name__ == "__main__":
    main()
