"""The command line and its demo."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import fastsvm
from fastsvm.cli import demo, main
from fastsvm.cli.census import generate_census

WITHOUT_EXTRAS = """
import runpy, sys

class Missing:
    def find_spec(self, name, *_):
        if name in ("pandas", "matplotlib"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Missing())
runpy.run_module("fastsvm", run_name="__main__")
"""


def test_the_demo_trains_with_each_solver_without_pandas_or_matplotlib():
    command = [sys.executable, "-c", WITHOUT_EXTRAS, "demo", "--rows", "900"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines() if "hinge" in line}
    assert sorted(rows) == ["auto", "dense_qp", "gvpm", "npa", "smo"]
    assert rows["npa"][0] == "squared_hinge"
    for _, _, gap, _, accuracy in rows.values():
        assert float(gap) <= 1e-3
        assert float(accuracy.rstrip("%")) > 77


def test_the_demo_says_when_it_stops_a_fit(monkeypatch, capsys):
    monkeypatch.setattr(demo, "_FIT_SECONDS", 0.0)
    assert main(["demo", "--rows", "200"]) == 0
    assert capsys.readouterr().out.count("stopped early") == 5


def test_the_generated_census_has_adults_shape():
    X, y = generate_census(30_000)
    assert X.shape == (30_000, 14)
    assert y.mean() == 0.25
    np.testing.assert_allclose(X.std(axis=0), 1)


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "required"),
        (["nonsense"], "invalid choice"),
        (["demo", "--rows", "many"], "--rows"),
        (["demo", "--rows", "3"], "--rows"),
        (["demo", "--threads", "0"], "non-zero"),
    ],
)
def test_an_error_is_one_line_with_a_status(argv, cause, capsys):
    with pytest.raises(SystemExit) as stop:
        sys.exit(main(argv))
    out, err = capsys.readouterr()
    assert stop.value.code
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_ctrl_c_leaves_no_traceback(monkeypatch, capsys):
    def interrupted(arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(demo, "run", interrupted)
    assert main(["demo"]) == 130
    assert capsys.readouterr().err == "fastsvm demo: interrupted\n"


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.split() == ["fastsvm", fastsvm.__version__]


@pytest.mark.filterwarnings("always")
def test_a_warning_from_every_fit_is_not_repeated_or_garbled(tmp_path, capsys):
    dump_svmlight_file(*generate_census(40), data := str(tmp_path / "data"), zero_based=False)
    grid = ["--log2c", "-9,-5,1", "--log2g", "0,0,1"]  # so small a C finds no active, and precision is undefined
    assert main(["tune", *grid, "--scoring", "precision", "--threads", "2", data, str(tmp_path / "model")]) == 0
    lines = capsys.readouterr().err.splitlines()
    assert 1 <= len(lines) <= 2  # both threads may be the first to warn
    assert all(line.startswith("fastsvm tune: warning: Precision is ill-defined") for line in lines)


def test_the_tuned_nu_suits_a_class_that_a_fold_lacks(tmp_path):
    X, y = generate_census(60)
    y[0] = 2
    dump_svmlight_file(X, y, data := str(tmp_path / "data"), zero_based=False)
    assert main(["tune", "--method", "pattern", "-s", "1", data, str(tmp_path / "model")]) == 0
    assert fastsvm.load_libsvm(tmp_path / "model").classes_.tolist() == [0, 1, 2]


def test_a_one_class_model_is_not_scored_against_other_labels(tmp_path, capsys):
    dump_svmlight_file(*generate_census(40), data := str(tmp_path / "data"), zero_based=False)
    assert main(["tune", "-s", "2", data, str(tmp_path / "model")]) != 0
    assert "1 for inliers and -1 for outliers" in capsys.readouterr().err
    assert main(["tune", "-s", "2", "--scoring", "roc_auc", "--log2g", "0,0,1", data, str(tmp_path / "model")]) == 0
