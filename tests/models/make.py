"""Write the sample models of the current format. Run it once per format; never change an earlier format's files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import fastsvm
from fastsvm.estimators.state import FORMAT

folder = Path(__file__).parent / f"format{FORMAT}"
folder.mkdir()
X = np.random.default_rng(0).normal(size=(24, 3)).round(2)
signal = X[:, 0] + np.sin(2 * X[:, 2])
frame, rank = pd.DataFrame(X, columns=["a", "b", "c"]), signal.argsort().argsort()
words = np.array(["low", "middle", "high"], dtype=object)[rank // 8]
mixed = frame.assign(b=np.where(X[:, 1] > 0, "up", "down"))
svc = fastsvm.SVC(C=3, gamma=[0.5, 0.1, 1], class_weight={"low": 2}, probability=True, random_state=0)

for model, rows, y in [
    (svc, frame, words),
    (fastsvm.NuSVC(kernel="poly", degree=2, coef0=1, class_weight={True: 1.5}), sparse.csr_array(X), rank > 11),
    (fastsvm.SVR(kernel="laplacian", solver=fastsvm.get_solver("auto")), X, signal),
    (fastsvm.NuSVR(kernel="precomputed"), X @ X.T, signal),
    (fastsvm.OneClassSVM(kernel="tanimoto"), (X > 0).astype(np.uint8), None),
    (fastsvm.AutoSVC(cv=2, n_jobs=1), mixed, rank > 15),
]:
    path = folder / type(model.fit(rows, y)).__name__
    fastsvm.save(model, path.with_suffix(".fastsvm"))
    if isinstance(model, (fastsvm.SVC, fastsvm.AutoSVC)):
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model, 4))
    few = rows[:4].toarray() if sparse.issparse(rows) else rows[:4]
    methods = [name for name in ("decision_function", "predict_proba") if hasattr(model, name)] or ["predict"]
    names = [name for name in ("C", "nu", "classes_", "support_", "n_iter_", "threshold_") if hasattr(model, name)]
    expected = {
        "X": few.to_dict("list") if isinstance(few, pd.DataFrame) else few.tolist(),
        "methods": {name: getattr(model, name)(few).tolist() for name in methods},
        "attributes": {name: np.asarray(getattr(model, name)).tolist() for name in names},
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
