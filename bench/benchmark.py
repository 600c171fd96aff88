"""fastsvm with its defaults against the fastest peer on each task, with every solution certified.

The peers are LIBSVM, through scikit-learn, and oneDAL if scikit-learn-intelex is installed. They get a 1 GB cache, and
oneDAL gets each form of the data that may suit it. A peer is stopped once it is slower than the best one so far.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from math import inf, isnan, nan
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.data import Data
from bench.entrants import Entrant, Measurement, measure
from bench.page import Page, digits, figure, options, source, table
from bench.tasks import LARGE_TASKS, TASKS, Task
from fastsvm.search.pyplot import plain_ticks

# With tol = 0.001, fastsvm is held to its promise. The peers promise nothing in float64, so they get ten times that.
_OUR_GAP, _PEER_GAP = 1.000001e-3, 1e-2
_DENSIFY_UP_TO = 1e8  # entries
_FIRST_CALL = 0.2  # seconds that a library's first fit may spend on loading


@dataclass(frozen=True)
class Outcome:
    """One task's measurements. `peers` holds those that finished with a small enough gap."""

    name: str
    shape: tuple[int, int]
    origin: str
    ours: Measurement
    peers: list[Measurement]

    def best(self, quantity: str) -> Measurement | None:
        """The peer with the least of "fit" or "predict"."""
        return min(self.peers, key=lambda peer: getattr(peer, quantity), default=None)

    def ratio(self, quantity: str) -> float:
        """The best peer's time over ours. NaN unless both are certified."""
        best = self.best(quantity)
        return getattr(best, quantity) / getattr(self.ours, quantity) if best and self.ours.gap <= _OUR_GAP else nan


def _peers(names: Sequence[str], task: Task, data: Data) -> Iterator[Entrant]:
    if "onedal" in names and task.estimator != "OneClassSVM":  # it has none
        if sp.issparse(data.X) and np.prod(data.X.shape) <= _DENSIFY_UP_TO:
            yield Entrant("oneDAL, dense float32", "sklearnex.svm", "float32", densify=True)
        yield Entrant("oneDAL, float32", "sklearnex.svm", "float32")
        yield Entrant("oneDAL, float64", "sklearnex.svm")
    if "libsvm" in names:
        yield Entrant("LIBSVM", "sklearn.svm")


def _run(name: str, task: Task, data: Data, peer_names: Sequence[str], repeats: int, max_time: float) -> Outcome:
    def run(entrant: Entrant, limit: float | None) -> Measurement:
        found = measure(entrant, task.estimator, task.parameters_for(data), data, repeats, limit)
        figures = f"fit {found.fit:.3f} s, predict {found.predict:.4f} s, {found.memory:.0f} MB, gap {found.gap:.1e}"
        print(f"{name:13} {entrant.name:22} {found.failure or figures}", flush=True)
        return found

    ours, peers = run(Entrant("fastsvm", "fastsvm"), None), list[Measurement]()
    for entrant in _peers(peer_names, task, data):
        if entrant.name == "oneDAL, float64" and any(peer.entrant.name == "oneDAL, float32" for peer in peers):
            continue
        found = run(entrant, min(max_time, min((peer.fit for peer in peers), default=inf) + _FIRST_CALL))
        if found.gap <= _PEER_GAP:
            peers.append(found)
    return Outcome(name, data.X.shape, data.origin, ours, peers)


def _times(ratio: float) -> str:
    return "" if isnan(ratio) else f"{ratio:.1f}×"


def _row(outcome: Outcome) -> tuple[str, ...]:
    ours, peer = outcome.ours, outcome.best("fit")
    name = outcome.name + " (generated)" * (outcome.origin == "generated")
    memory = " / ".join(f"{entry.memory:,.0f}" for entry in (ours, peer) if entry and not isnan(entry.memory))
    gap = ours.failure or f"{ours.gap:.1e}" + " (not certified)" * (ours.gap > _OUR_GAP)
    theirs = (peer.entrant.name, digits(peer.fit)) if peer else ("none certified in time", "")
    ratios = (_times(outcome.ratio(quantity)) for quantity in ("fit", "predict"))
    shape = "{:,} × {:,}".format(*outcome.shape)
    return name, shape, *theirs, "" if ours.failure else digits(ours.fit), *ratios, memory, gap


def _summary(outcomes: Sequence[Outcome]) -> str:
    rated = [outcome for outcome in outcomes if not isnan(outcome.ratio("fit"))]
    if not rated:
        return "No task has a certified peer to compare with."
    ratios = {quantity: [outcome.ratio(quantity) for outcome in rated] for quantity in ("fit", "predict")}
    means = (f"{name} {_times(geometric_mean(all_))} (lowest {_times(min(all_))})" for name, all_ in ratios.items())
    return f"Geometric means over {len(rated)} of {len(outcomes)} tasks: {', '.join(means)}."


def _chart(outcomes: Sequence[Outcome]) -> Any:
    """Ratios where there are any, and otherwise fastsvm's own times."""
    rated = any(not isnan(outcome.ratio("fit")) for outcome in outcomes)
    chart, (ax,) = figure(("times as fast as the fastest peer" if rated else "seconds", ""))
    chart.set_size_inches(6.5, 1.4 + 0.26 * len(outcomes))
    for quantity, marker in (("fit", "o"), ("predict", "D")):
        values = [outcome.ratio(quantity) if rated else getattr(outcome.ours, quantity) for outcome in outcomes]
        ax.plot(values, range(len(outcomes)), marker, label=quantity)
    if rated:
        ax.axvline(1, color="grey")
    ax.set(xscale="log", ylim=(len(outcomes) - 0.5, -0.5))
    ax.set_yticks(range(len(outcomes)), [outcome.name for outcome in outcomes])
    plain_ticks(ax.xaxis)
    chart.legend(loc="outside upper center", ncols=2)
    return chart


def main() -> None:
    """Run the tasks. The status is 1 if a solution of fastsvm's is not certified."""
    installed = ["onedal", "libsvm"] if find_spec("sklearnex") else ["libsvm"]
    parser = options("benchmark", __doc__, max_time=60)
    known, which = TASKS | LARGE_TASKS, parser.add_mutually_exclusive_group()
    which.add_argument("--tasks", nargs="+", choices=known, default=list(TASKS), metavar="TASK", help=" ".join(known))
    which.add_argument("--large", action="store_true", help=f"{' and '.join(LARGE_TASKS)}, in a table of their own")
    parser.add_argument("--peers", nargs="*", choices=installed, default=installed, help="default: all; may be empty")
    parser.add_argument("--repeats", type=int, default=3, help="the best of so many short runs counts")
    arguments = parser.parse_args()
    page, outcomes = Page("performance.md", arguments), []
    for name in LARGE_TASKS if arguments.large else arguments.tasks:
        data = known[name].load(source(arguments))
        outcomes.append(_run(name, known[name], data, arguments.peers, arguments.repeats, arguments.max_time))
    header = (
        "Task",
        "Shape",
        "Fastest peer",
        "Its seconds",
        "Our seconds",
        "Fit",
        "Predict",
        "MB added: ours / its",
        "Gap",
    )
    arguments.command += " --large" * arguments.large
    rows = table(header, map(_row, outcomes), text_columns=3)
    conditions = page.conditions((outcome.origin for outcome in outcomes), limited="a peer's fit")
    if arguments.large:
        page.write("large-tasks", rows, conditions)
    else:
        page.write("benchmark", rows, f"{_summary(outcomes)} {conditions}", chart=_chart(outcomes))
    if not all(outcome.ours.gap <= _OUR_GAP for outcome in outcomes):
        raise SystemExit("A solution of fastsvm's was not certified.")


if __name__ == "__main__":
    main()
