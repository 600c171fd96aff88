"""The examples run as a user would run them."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import kernel_values, sample
from sklearn import svm

EXAMPLES = Path(__file__).parent.parent / "examples"
WITHOUT_SKLEARN = """
import runpy, sys
runpy.run_path(sys.argv[1], run_name="__main__")
assert "fastsvm.decomposition" in sys.modules and "sklearn" not in sys.modules
"""
USE_THE_PLUGIN = """
import fastsvm
from sklearn.datasets import make_classification

assert "piqp" in fastsvm.available_solvers()
fastsvm.check_solver("piqp")
X, y = make_classification(300, 6, flip_y=0.1, random_state=0)
for model in fastsvm.SVC(C=10), fastsvm.SVC(loss="squared_hinge"), fastsvm.NuSVC(nu=0.4):
    plugin, ours = fastsvm.compare_solvers(model, X, y, solvers=["piqp", "smo"], max_time=None)
    assert plugin.converged and plugin.inner_iterations > 0, plugin
    assert abs(plugin.objective / ours.objective - 1) < 1e-4
    print(plugin.model.report_.solver)
"""


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_quantile_regression_covers_its_quantiles_without_sklearn():
    lines = python("-c", WITHOUT_SKLEARN, EXAMPLES / "quantile_regression.py").splitlines()
    assert [float(line.split()[2]) for line in lines] == pytest.approx([0.1, 0.5, 0.9], abs=0.03)


def test_own_loop_is_short_and_runs_without_sklearn():
    assert len((EXAMPLES / "own_loop.py").read_text(encoding="utf-8").splitlines()) <= 30
    assert 0 < int(python("-c", WITHOUT_SKLEARN, EXAMPLES / "own_loop.py").split()[0]) < 3000


def test_own_loop_reaches_libsvms_objective():
    X, y = sample(svm.SVC, rows=500)
    beta = runpy.run_path(str(EXAMPLES / "own_loop.py"))["train"](X, 2.0 * y - 1, C=3, size=64)
    theirs = np.zeros(len(y))
    model = svm.SVC(C=3).fit(X, y)
    theirs[model.support_] = model.dual_coef_[0]
    K = kernel_values(X, X, gamma=1 / (X.shape[1] * X.var()))
    found, expected = (b @ K @ b / 2 - np.abs(b).sum() for b in (beta, theirs))
    assert found == pytest.approx(expected, rel=1e-5)


def test_the_plugin_installs_and_is_selected_by_name(tmp_path):
    pytest.importorskip("piqp")
    source, target = shutil.copytree(EXAMPLES / "piqp_plugin", tmp_path / "source"), tmp_path / "site"
    offline = "--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"
    python("-m", "pip", "install", *offline, "--target", target, source)
    path = os.pathsep.join(filter(None, [str(target), os.environ.get("PYTHONPATH")]))
    assert python("-c", USE_THE_PLUGIN, env=os.environ | {"PYTHONPATH": path}).split() == ["piqp"] * 3
