"""Finding solvers by name, and what the loop does with their answers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from problems import hinge, noisy

from fastsvm import SolverError, SolverResult, Subproblem, available_solvers, get_solver, register_solver, solve
from fastsvm.decomposition import ConvergenceWarning
from fastsvm.qp import registry, run_solver

pytestmark = pytest.mark.usefixtures("private_registry")


@pytest.fixture
def installed_package(tmp_path, monkeypatch):
    (tmp_path / "plugin_module.py").write_text("from fastsvm.solvers.smo import SMO\nhasty = SMO(sweeps=2)\n")
    (tmp_path / "broken_module.py").write_text("raise ImportError('the plugin has a bug')\n")
    (info := tmp_path / "plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    points = ["hasty = plugin_module:hasty", "broken = broken_module:solver", "smo = broken_module:solver"]
    (info / "entry_points.txt").write_text("\n".join(["[fastsvm.solvers]", *points]))
    monkeypatch.syspath_prepend(tmp_path)
    registry._installed.cache_clear()
    yield
    registry._installed.cache_clear()


def test_another_package_adds_solvers_through_entry_points(installed_package):
    assert {"hasty", "broken"} < set(available_solvers())
    report = solve(hinge(*noisy(100)), "hasty").report
    assert (report.converged, report.solver) == (True, "hasty")
    assert get_solver("smo").name == "smo"
    with pytest.raises(ImportError, match="the plugin has a bug"):
        get_solver("broken")


def test_an_unknown_name_lists_the_known_ones():
    register_solver("mine", lambda sub, tol: sub.beta)
    with pytest.raises(ValueError, match=r"unknown solver 'SMO'.*auto.*dense_qp.*gvpm.*mine.*npa.*smo"):
        solve(hinge(*noisy(10)), "SMO")


def test_a_solver_may_be_a_string_a_class_or_an_instance_and_the_latest_counts():
    smo = get_solver("smo", sweeps=7)
    for solver in ("fastsvm.solvers.smo:SMO", type(smo)):
        register_solver("mine", solver)
        assert get_solver("mine", sweeps=7) == smo
    register_solver("mine", smo)
    assert get_solver("mine") is smo
    with pytest.raises(TypeError, match="takes no options"):
        get_solver("mine", sweeps=7)


@pytest.mark.parametrize(
    ("name", "solver", "error"),
    [("smo", max, ValueError), ("", max, TypeError), (max, "x", TypeError), ("x", 3, TypeError)],
)
def test_bad_registrations(name, solver, error):
    before = available_solvers()
    with pytest.raises(error, match="solver"):
        register_solver(name, solver)
    assert available_solvers() == before


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda sub: sub.beta + np.nan, "non-finite"),
        (lambda sub: SolverResult(sub.beta + np.inf), "non-finite"),
        (lambda sub: sub.high, "infeasible.*sum"),
        (lambda sub: np.resize([3.0, -3.0], len(sub.beta)), "infeasible.*outside its bounds"),
        (lambda sub: None, "None"),
        (lambda sub: sub.beta[1:], "shape"),
        (lambda sub: {"x": sub.beta}, "dict"),
    ],
)
def test_a_bad_answer_names_its_solver(answer, cause):
    register_solver("culprit", lambda sub, tol: answer(sub))
    with pytest.raises(SolverError, match=f"'culprit'.*{cause}"):
        solve(hinge(*noisy(20)), "culprit")


@pytest.mark.parametrize("field", ["matrix", "f", "beta", "low", "high"])
def test_a_solver_cannot_write_to_its_block(field):
    with pytest.raises(ValueError, match="read-only"):
        solve(hinge(*noisy(20)), lambda sub, tol: getattr(sub, field).fill(0))


@pytest.mark.parametrize("step", [0.0, 1.0])
def test_a_solver_that_idles_or_climbs_is_stopped_and_named(step):
    def useless(sub, tol):
        beta = sub.beta.copy()
        beta[[sub.high.argmax(), sub.low.argmin()]] += 100 * step, -100 * step
        return beta

    with pytest.warns(ConvergenceWarning, match="'useless' stalled"):
        solution = solve(hinge(*noisy(300), C=1000), useless)
    assert not solution.report.converged
    assert not solution.beta.any()


def test_an_interior_point_is_put_on_its_bounds_with_its_sum():
    sub = Subproblem(np.eye(4), np.array([-1, 2, 0, 0.0]), np.full(4, 0.5), np.zeros(4), np.ones(4))
    for error in (1e-9, -1e-9):
        beta = run_solver(lambda *_, error=error: [error, 1 - 3 * error, 0.5, 0.5], "", sub, 1e-3).beta
        assert_array_equal(beta[:2], [0, 1])
        assert beta.sum() == pytest.approx(2, abs=1e-15)


def test_snapping_does_not_undo_a_step_that_is_tiny_beside_its_box():
    low, high = np.array([0, 0, -1e-2]), np.array([1e6, 1e6, 0])
    sub = Subproblem(np.zeros((3, 3)), np.array([-5.0, 1, -1]), np.zeros(3), low, high)
    assert_array_equal(run_solver(lambda *_: [0, 1e-2, -1e-2], "", sub, 1e-3).beta, [0, 1e-2, -1e-2])
