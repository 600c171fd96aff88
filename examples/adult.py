"""Predict income from the Adult census file as it is published, with its categories and missing values.

    python examples/adult.py [adult.data] [--plot relevances.png]

The file is at https://archive.ics.uci.edu/dataset/2/adult, and may be compressed. Without a path, the same table is
downloaded from OpenML. This needs pandas, and matplotlib for the plot.
"""

import argparse

import pandas as pd
from sklearn.datasets import fetch_openml
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import train_test_split

from fastsvm import AutoSVC
from fastsvm.search import plot_relevances

COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex capital-gain "
    "capital-loss hours-per-week native-country class"
)


def read(path: str | None) -> pd.DataFrame:
    """The table, with NaN for each "?"."""
    if path is None:
        return fetch_openml("adult", version=2, as_frame=True).frame
    return pd.read_csv(path, names=COLUMNS.split(), skipinitialspace=True, na_values="?", comment="|")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", nargs="?", help="adult.data")
    parser.add_argument("--max-time", type=float, default=60, metavar="SECONDS", help="default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="draw the features' relevances")
    arguments = parser.parse_args(argv)

    X = read(arguments.path)
    y = X.pop("class").astype(str).str.startswith(">50K")
    print(f"{len(X):,} people, {y.mean():.0%} of them above 50K, and {X.isna().sum().sum():,} missing values")
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)

    model = AutoSVC(max_time=arguments.max_time, verbose=True).fit(X, y)

    auc = roc_auc_score(y_test, model.decision_function(X_test))
    print(f"AutoSVC: F = {f1_score(y_test, model.predict(X_test)):.4f} and ROC AUC = {auc:.4f} on the held-out third")
    print(f"C = {model.best_params_['C']:.3g}, with {'a width per feature' if model.uses_widths_ else 'one width'}")
    if arguments.plot:
        plot_relevances(model, top=20).figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
