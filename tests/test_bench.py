"""Each experiment runs in its quick mode and rewrites its part of the docs; the data comes from any source."""

import gzip
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from gpus import require_gpu
from scipy import sparse
from sklearn import datasets

pytest.importorskip("matplotlib").use("agg")
ROOT = Path(__file__).parent.parent
SECTION = re.compile(r"(<!-- ([\w-]+) -->).*?(<!-- /\2 -->)", re.DOTALL)


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(experiment, page, *options):
        """Run on a copy of the page with empty sections. Return those that were filled; the rest must be unchanged."""
        published = ROOT / "docs" / page
        before = published.read_text(encoding="utf-8") if published.exists() else ""
        (tmp_path / page).write_text(SECTION.sub(r"\1\3", before), encoding="utf-8")
        monkeypatch.setattr(sys, "argv", [experiment, "--quick", "--docs", str(tmp_path), *options])
        runpy.run_module(f"bench.{experiment}", run_name="__main__")
        after = (tmp_path / page).read_text(encoding="utf-8")
        assert SECTION.sub("", after).strip() == SECTION.sub("", before).strip()
        for chart in re.findall(r"charts/[\w-]+\.png", after):
            assert (tmp_path / chart).read_bytes().startswith(b"\x89PNG")
        return {found[2]: found[0] for found in SECTION.finditer(after) if "\n" in found[0]}

    return run


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_first_paper(run):
    pytest.importorskip("pyximport")
    if not shutil.which("cc"):
        pytest.skip("it compiles the slow kernels")
    sections = run("first_paper", "papers.md")
    assert set(sections) == {"first-paper", "five-ways", "working-sets", "divisions", "threads"}
    assert "| 400 | 1 / " in sections["working-sets"]  # all rows take one step


def test_second_paper(run):
    sections = run("second_paper", "papers.md")
    assert set(sections) == {"second-paper", "rare-rows", "rare-attributes", "rare-c"}
    assert re.search(r"\| NPA, 2-norm \| -?\d\.\d\d \|", sections["rare-rows"])
    assert "generated data" in sections["second-paper"]


def test_which_solver(run):
    sections = run("which_solver", "solvers.md", "--max-time", "0.05")
    assert set(sections) == {"which-solver", "solver-sizes"}
    assert sections["which-solver"].count("\n| ") == 2 + 11
    assert "failed" not in sections["which-solver"]


def test_cluster(run):
    pytest.importorskip("distributed")
    sections = run("cluster", "dask.md")
    assert sections["dask-fits"].count("| 400 | ") == 3
    assert "**In all**" in sections["dask-projection"]


def test_scaling(run):
    sections = run("scaling", "performance.md")
    assert set(sections) == {"thread-scaling", "hard-problems"}
    gaps = re.findall(r"(\S+e[-+]\d+) \|\n", "".join(sections.values()))
    assert len(gaps) == 6
    assert max(map(float, gaps)) <= 1e-3


def test_gpu(run):
    require_gpu()
    table = run("gpu", "performance.md")["gpu"]
    gaps = re.findall(r"(\S+e[-+]\d+) \|\n", table)
    assert len(gaps) == 7
    assert max(map(float, gaps)) <= 1e-3


def test_features(run):
    pytest.importorskip("pandas")
    assert run("features", "performance.md")["features"].count("× |\n") == 18


def test_benchmark(run):
    table = run("benchmark", "performance.md", "--tasks", "adult", "--peers", "libsvm")["benchmark"]
    assert re.search(r"\| adult \(generated\) \| 400 × 14 \| LIBSVM \|.*\d× \|.*\d× \|", table)
    assert "not certified" not in table


def test_the_large_tasks_have_a_table_of_their_own(run):
    sections = run("benchmark", "performance.md", "--large", "--peers")
    assert set(sections) == {"large-tasks"}
    assert "`python -m bench.benchmark --large --quick`" in sections["large-tasks"]


def test_benchmark_without_peers(run):
    assert (
        "No task has a certified peer" in run("benchmark", "performance.md", "--tasks", "w8a", "--peers")["benchmark"]
    )


def test_every_task_runs_on_generated_data():
    import fastsvm
    from bench.data import Source
    from bench.tasks import LARGE_TASKS, TASKS

    for task in (TASKS | LARGE_TASKS).values():
        data = task.load(Source(most_rows=150))
        model = getattr(fastsvm, task.estimator)(**task.parameters_for(data)).fit(data.X, data.y)
        assert (data.origin, data.X.shape[0]) == ("generated", 150)
        assert fastsvm.certify(model, data.X, data.y).gap <= 1e-3


def test_data_from_a_folder(tmp_path):
    from bench.data import Source

    (tmp_path / "text").mkdir()
    with gzip.open(tmp_path / "text" / "adult.data.gz", "wt") as file:
        file.write("30, Private, <=50K\n40, ?, >50K\n50, State-gov, <=50K\n\n")
    np.savez(tmp_path / "letter.npz", X=np.array([[1], [3]], np.uint8), y=[4, 7])
    parts = {"X_data": np.ones(2, np.uint8), "X_indices": np.array([0, 2], np.int16), "X_indptr": [0, 1, 2]}
    np.savez(tmp_path / "w8a.npz", **parts, X_shape=[2, 3], y=[-1, 1])
    source = Source(tmp_path, most_rows=50)
    adult = source.load("adult")
    np.testing.assert_allclose(adult.X, np.array([[-1, 0], [0, -1], [1, 1]]) * 1.5**0.5)
    assert (adult.y.tolist(), adult.origin) == ([0, 1, 0], "folder")
    assert source.load("letter").X.tolist() == [[-1], [1]]
    assert source.load("w8a").X.toarray().tolist() == [[1, 0, 0], [0, 0, 1]]
    assert source.load("a9a").origin == "generated"


def test_data_from_openml(monkeypatch):
    from bench.data import Source

    def fetch_openml(name=None, *, version="active", data_id=None, return_X_y, as_frame):
        assert (name is None) != (data_id is None)
        if name == "adult":
            return np.array([[30, "Private"], [50, np.nan]], object), np.array(["<=50K", ">50K"], object)
        return sparse.csr_matrix(np.eye(2)), np.array(["-1", "1"], object)

    monkeypatch.setattr(datasets, "fetch_openml", fetch_openml)
    source = Source(openml=True, most_rows=50)
    adult, a9a = source.load("adult"), source.load("a9a")
    assert (adult.X.tolist(), adult.y.tolist(), adult.origin) == ([[-1, -1], [1, 1]], [0, 1], "OpenML")
    assert (sparse.issparse(a9a.X), a9a.y.tolist()) == (True, [-1, 1])
    assert source.load("ijcnn1").X.tolist() == [[1, 0], [0, 1]]
    assert source.load("hiv_desc").origin == "generated"
