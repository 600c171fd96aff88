"""How fits use threads, and how they cope with many rows and with a large C. Every solution is certified."""

from time import perf_counter
from typing import Any

import fastsvm
from bench.data import Data
from bench.page import Page, digits, options, source, table
from bench.tasks import TASKS


def timed_fit(data: Data, repeats: int, **parameters: Any) -> tuple[float, Any]:
    """The least time of some fits, and the model."""
    model, times = fastsvm.SVC(**parameters), []
    for _ in range(repeats):
        started = perf_counter()
        model.fit(data.X, data.y)
        times.append(perf_counter() - started)
    return min(times), model


def certified_gap(model: Any, data: Data) -> str:
    """The gap as the independent check finds it."""
    return f"{fastsvm.certify(model, data.X, data.y).gap:.1e}"


def _threads(name: str, data: Data, repeats: int, parameters: dict[str, Any]) -> tuple[str, ...]:
    one, serial = timed_fit(data, repeats, n_jobs=1, **parameters)
    two, model = timed_fit(data, repeats, n_jobs=2, **parameters)
    seconds = serial.report_.seconds
    share = 1 - (seconds["block"] + seconds["update"] + seconds["check"]) / sum(seconds.values())
    serial_share = f"{share:.1%}" if len(model.classes_) == 2 else ""  # class pairs run side by side
    return name, digits(one), digits(two), f"{one / two:.2f}×", serial_share, certified_gap(model, data)


def main() -> None:
    """Write the tables."""
    arguments = options("scaling", __doc__, max_time=120).parse_args()
    page, given, limit = Page("performance.md", arguments), source(arguments), {"max_time": arguments.max_time}
    cases = [(name, TASKS[name], TASKS[name].load(given), 3) for name in ("covtype-50k", "letter", "mnist-10")]
    cases.append(("covtype, 200,000 rows", TASKS["covtype-50k"], given.load("covtype", 200_000), 1))
    rows = [_threads(name, data, repeats, task.parameters_for(data) | limit) for name, task, data, repeats in cases]
    header = ("Task", "Seconds, 1 thread", "Seconds, 2 threads", "Speed-up", "Serial share", "Gap")
    page.write("thread-scaling", table(header, rows), page.conditions(data.origin for _, _, data, _ in cases))

    adult, rows = given.load("adult"), []
    for kernel, C in (("rbf", 1e4), ("linear", 1e4)):
        seconds, model = timed_fit(adult, 1, kernel=kernel, C=C, gamma=1 / 14, **limit)
        rows.append((f"Adult, {kernel}, C = {C:,.0f}", digits(seconds), certified_gap(model, adult)))
    page.write("hard-problems", table(("Problem", "Seconds", "Gap"), rows), page.conditions([adult.origin]))


if __name__ == "__main__":
    main()
