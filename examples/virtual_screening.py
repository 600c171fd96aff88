"""Rank molecules so that the few active ones come first, with a coarse-to-fine search over γ, C+ and C−.

    python examples/virtual_screening.py molecules.csv [--label active] [--plot scores.png]

The table has a header, a row per molecule, a column of 0 and 1 for the activity, and numeric descriptors. If it has a
column "smiles" instead of descriptors, RDKit computes some. So MoleculeNet's HIV.csv (https://moleculenet.org) works
as it is, with `--label HIV_active`. This needs pandas, and matplotlib for the plot.
"""

import argparse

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
    molecules = map(MolFromSmiles, smiles)
    return pd.DataFrame([{name: f(each) if each else np.nan for name, f in functions.items()} for each in molecules])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="the table of molecules, as CSV")
    parser.add_argument("--label", default="active", help="the column of 0 and 1; default: %(default)s")
    parser.add_argument("--max-time", type=float, default=120, metavar="SECONDS", help="default: %(default)s")
    parser.add_argument("--plot", metavar="FILE", help="draw the scores over the grid")
    arguments = parser.parse_args(argv)

    table = pd.read_csv(arguments.path)
    if arguments.label not in table:
        parser.error(f"there is no column {arguments.label!r}; name the activity with --label")
    y, X = table.pop(arguments.label).to_numpy(), table.select_dtypes("number")
    X = describe(table["smiles"]) if X.empty else X
    print(f"{len(y):,} molecules with {X.shape[1]} descriptors, {y.sum():,} of them active")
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
