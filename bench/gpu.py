"""The GPU engine beside the CPU engine on the same machine. The GPU's solutions are certified."""

import cupy

from bench.page import Page, digits, options, source, table
from bench.scaling import certified_gap, timed_fit
from bench.tasks import LARGE_TASKS, TASKS

_TASKS = ("adult-c100", "covtype-50k", "mnist-full", "covtype-full", "adult", "fingerprints", "letter")
_BRIEF = 5  # seconds under which a fit is repeated


def main() -> None:
    """Write the table."""
    arguments = options("gpu", __doc__, max_time=300).parse_args()
    page, rows, origins = Page("performance.md", arguments), [], []
    for name in _TASKS:
        task = (TASKS | LARGE_TASKS)[name]
        data = task.load(source(arguments))
        parameters = task.parameters_for(data)
        _, model = timed_fit(data, 1, engine="cuda", max_time=arguments.max_time, **parameters)  # compiles the kernels
        if not model.report_.converged:
            raise SystemExit(f"{name}: {model.report_.message}")
        repeats = 3 if sum(model.report_.seconds.values()) < _BRIEF else 1
        gpu, model = timed_fit(data, repeats, engine="cuda", **parameters)
        cpu, _ = timed_fit(data, repeats, **parameters)
        shape = "{:,} × {:,}".format(*data.X.shape)
        rows.append((name, shape, digits(gpu), digits(cpu), f"{cpu / gpu:.1f}×", certified_gap(model, data)))
        origins.append(data.origin)
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    header = ("Task", "Shape", "Seconds, GPU", "Seconds, CPU engine", "Speed-up", "Gap")
    method = f"The GPU is an {card}. Times are of the whole `fit` on data in the host's memory, after a warm-up."
    page.write("gpu", table(header, rows, text_columns=2), f"{page.conditions(origins)} {method}")


if __name__ == "__main__":
    main()
