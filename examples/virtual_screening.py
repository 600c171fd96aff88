"""Rank molecules so that the few active ones come first, with a coarse-to-fine search over γ, C+ and C−.

    python examples/virtual_screening.py molecules.csv [--label active] [--ignore id] [--plot scores.png]

The table has a header, a row per molecule, and a column of 0 and 1 for the activity; rows without one are left out.
Every other numeric column is a descriptor, so name identifiers and other assays in `--ignore`. With `--smiles COLUMN`
RDKit computes the descriptors instead. So MoleculeNet's HIV.csv (https://moleculenet.org) works as it is, with
`--label HIV_active --smiles smiles`. This needs pandas, and matplotlib for the plot.
"""

import argparse
from textwrap import shorten

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsvm import SVC, GridSearchCV
from fastsvm.search import plot_scores

DESCRIPTORS = (
    "MolWt MolLogP MolMR TPSA NumHDonors NumHAcceptors NumRotatableBonds NumHeteroatoms RingCount NumAromaticRings "
    "NumAliphaticRings FractionCSP3 HeavyAtomCount NHOHCount NOCount LabuteASA HallKierAlpha Chi0v Chi1v Kappa1"
)


def describe(smiles: pd.Series) -> pd.DataFrame:
    """Twenty descriptors for each molecule, or NaN where RDKit cannot read it."""
    from rdkit.Chem import Descriptors, MolFromSmiles

    functions = {name: getattr(Descriptors, name) for name in DESCRIPTORS.split()}
    molecules = (MolFromSmiles(text) if isinstance(text, str) else None for text in smiles)
    return pd.DataFrame([{name: f(each) if each else np.nan for name, f in functions.items()} for each in molecules])


def read(path: str, label: str, smiles: str | None, ignore: list[str]) -> tuple[pd.DataFrame, np.ndarray]:
    """The descriptors, with NaN for infinity, and the activity as 0 and 1."""
    table = pd.read_csv(path)
    for name in filter(None, (label, smiles, *ignore)):
        if name not in table:
            raise ValueError(f"there is no column {name!r}; the first are {table.columns[:10].tolist()}")
    table = table.dropna(subset=label).drop(columns=ignore)
    y = table.pop(label)
    if set(y) != {0, 1}:
        raise ValueError(f"column {label!r} must hold 0 and 1, not {y.unique()[:5].tolist()}")
    table = table.drop(columns="Unnamed: 0", errors="ignore")  # the row numbers that pandas writes by default
    X = describe(table[smiles]) if smiles else table.select_dtypes(["number", "bool"])
    if X.empty:
        raise ValueError("there are no numeric descriptors; to compute some, name a column with --smiles")
    return X.astype(float).replace([np.inf, -np.inf], np.nan), y.to_numpy(dtype=int)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="the table of molecules, as CSV")
    parser.add_argument("--label", default="active", help="the column of 0 and 1; default: %(default)s")
    parser.add_argument("--smiles", metavar="COLUMN", help="compute descriptors from this column, with RDKit")
    parser.add_argument("--ignore", nargs="+", default=[], metavar="COLUMN", help="numbers that are no descriptors")
    parser.add_argument("--max-time", type=float, default=120, metavar="SECONDS", help="default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="draw the scores over the grid")
    arguments = parser.parse_args(argv)

    try:
        X, y = read(arguments.path, arguments.label, arguments.smiles, arguments.ignore)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{len(y):,} molecules, {y.sum():,} of them active")
    print(f"{X.shape[1]} descriptors: {shorten(', '.join(X.columns), 300)}")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)

    # A row's cost is C × its class weight, so with C = 1 the weights are C+ and C−.
    grid = {
        "svc__gamma": [1 / 32, 1 / 8, 1 / 2],
        "svc__class_weight": [{1: plus, 0: minus} for plus in (1, 10, 100) for minus in (0.1, 1)],
    }
    model = make_pipeline(SimpleImputer(), StandardScaler(), SVC())
    search = GridSearchCV(model, grid, refine=1, scoring="roc_auc", cv=3, max_time=arguments.max_time, verbose=True)
    search.fit(X, y)

    values = search.decision_function(X_test)
    print(f"Best of {len(search.cv_results_['params'])} candidates: {search.best_params_}")
    print(f"Held-out ROC AUC: {roc_auc_score(y_test, values):.4f}")
    for share in (0.01, 0.05):
        top = y_test[np.argsort(-values)[: max(1, round(share * len(values)))]]
        print(f"The top {share:.0%} holds {top.sum()} actives, {top.mean() / y_test.mean():.1f} times chance")
    if arguments.plot:
        plot_scores(search, "gamma", "class_weight[1]").figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
