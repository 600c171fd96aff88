"""The KKT selector against a NumPy twin."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import kernel_values
from problems import hinge, judge, noisy

from fastsvm import Subproblem, get_solver, select_working_set


def twin(f, beta, low, high, size, keep=()):
    chosen, size = list(keep), min(size, len(f))

    def take(scores, allowed, count):
        order = np.argsort(scores, kind="stable")
        chosen.extend(order[allowed[order] & ~np.isin(order, chosen)][:count])

    take(-f, beta < high, (size - len(chosen) + 1) // 2)
    take(f, beta > low, size - len(chosen))
    take(-f, beta < high, size - len(chosen))
    return np.sort(chosen), max(0, f[beta < high].max(initial=-np.inf) - f[beta > low].min(initial=np.inf))


def point(count, values):
    random = np.random.default_rng(count)
    f = random.normal(size=count)
    f = {"distinct": f, "ties": f.round(), "equal": np.ones(count), "rising": np.sort(f), "falling": -np.sort(f)}[
        values
    ]
    high = random.choice([0.0, 1.0, 1.0, np.inf], count)  # some are fixed
    return f, np.minimum(random.choice([0, 0.5, 1], count), high), 0.0, high


@pytest.mark.parametrize("values", ["distinct", "ties", "equal", "rising", "falling"])
@pytest.mark.parametrize("count", [0, 1, 2, 9, 1000])
def test_the_worst_violators_with_ties_to_the_lower_index(count, values):
    arguments = point(count, values)
    for size in (2, 3, 64, 900, 10**12):
        for keep in ([], list(range(0, count, 3))[: size - 2]):
            indices, gap = select_working_set(*arguments, size, keep=keep)
            expected, expected_gap = twin(*arguments, size, keep)
            assert_array_equal(indices, expected)
            assert gap == expected_gap


@pytest.mark.parametrize("values", ["distinct", "ties", "rising"])
def test_threads_do_not_change_the_choice(values, four_threads):
    arguments = point(40_001, values)
    expected, expected_gap = twin(*arguments, 301)
    for n_jobs in (1, 2, 3, 4):
        indices, gap = select_working_set(*arguments, 301, n_jobs=n_jobs)
        assert_array_equal(indices, expected)
        assert gap == expected_gap


@pytest.mark.parametrize("beta", [0.0, 1.0])
def test_variables_that_can_move_one_way_only_are_optimal(beta):
    indices, gap = select_working_set(np.arange(6), np.full(6, beta), 0, 1, 4)
    assert (indices.tolist(), gap) == ([0, 1, 2, 3] if beta else [2, 3, 4, 5], 0)


def test_a_researchers_own_loop_from_the_public_parts():
    X, y = noisy(200)
    problem, beta, f = hinge(X, y, gamma=0.2), np.zeros(200), y.copy()
    for _ in range(500):
        chosen, gap = select_working_set(f, beta, problem.low, problem.high, 40)
        if gap <= 1e-3:
            break
        block = problem.kernel.block(chosen, chosen)
        sub = Subproblem(block, f[chosen], beta[chosen], problem.low[chosen], problem.high[chosen])
        beta[chosen] = get_solver("smo")(sub, 1e-4).beta
        f -= problem.kernel.apply(None, chosen, beta[chosen] - sub.beta)
    assert judge(problem, kernel_values(X, X, gamma=0.2), beta)[0] <= 1e-3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"f": np.ones(3)}, "one length"),
        ({"low": np.zeros(3)}, "one length"),
        ({"f": [0, 1, 2, np.nan]}, "finite"),
        ({"low": 2}, "low <= high"),
        ({"size": 1}, "size"),
        ({"size": 2.0}, "size"),
        ({"keep": [4]}, "keep"),
        ({"keep": [0, 1]}, "no room"),
    ],
)
def test_bad_arguments(change, cause):
    with pytest.raises(ValueError, match=cause):
        select_working_set(**{"f": np.ones(4), "beta": np.zeros(4), "low": 0, "high": 1, "size": 3} | change)
