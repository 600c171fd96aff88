"""The code on the pages about the core and the solvers runs as printed."""

import re
from pathlib import Path

import pytest
from oracle import sample

from fastsvm import SVC, certify
from fastsvm.qp import registry


def run_page(page, tmp_path, monkeypatch):
    text = (Path(__file__).parent.parent / "docs" / page).read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    names = dict(zip("Xy", sample(SVC), strict=True))
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_core(tmp_path, monkeypatch):
    names = run_page("core.md", tmp_path, monkeypatch)
    assert (names["y"] > names["curve"] + 1e-3).mean() <= 0.1
    assert names["gap"] == 1


def test_writing_a_solver(tmp_path, monkeypatch):
    names = run_page("writing-a-solver.md", tmp_path, monkeypatch)
    assert names["model"].report_.solver == "pair_steps"
    assert certify(names["model"], names["X"], names["y"]).gap <= 1e-3


def test_solvers(tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    pytest.importorskip("matplotlib").use("agg")
    names = run_page("solvers.md", tmp_path, monkeypatch)
    assert all(run.converged for run in names["result"])
    assert (tmp_path / "solvers.png").exists()
