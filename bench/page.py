"""The options that all experiments share, and the writing of their tables and charts into a page of the docs."""

import argparse
import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from bench.data import Source
from fastsvm.lab import Run
from fastsvm.runtime import thread_count
from fastsvm.runtime.variants import instruction_set
from fastsvm.search.pyplot import plain_ticks

_QUICK_ROWS = 400
_ORIGINS = {"folder": "real data", "OpenML": "real data from OpenML", "generated": "generated data"}


def options(experiment: str, description: str | None, max_time: float | None = None) -> argparse.ArgumentParser:
    """A parser with the shared options. `max_time` is the default limit for one fit, if the experiment has one."""
    parser = argparse.ArgumentParser(
        f"python -m bench.{experiment}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=_folder, metavar="FOLDER", help="read data sets here (see bench/data.py)")
    parser.add_argument("--openml", action="store_true", help="download data sets; without either, they are generated")
    parser.add_argument("--docs", type=Path, default="build/bench", metavar="FOLDER", help="default: %(default)s")
    if max_time:
        parser.add_argument("--max-time", type=float, metavar="SECONDS", help="default: %(default)s a fit")
    parser.add_argument("--quick", action="store_true", help="a trial on a few hundred rows")
    parser.set_defaults(command=parser.prog, max_time=max_time)
    return parser


def source(arguments: argparse.Namespace) -> Source:
    """The data that the options ask for."""
    return Source(arguments.data, arguments.openml, _QUICK_ROWS if arguments.quick else None)


class Page:
    """A Markdown page whose sections between `<!-- NAME -->` and `<!-- /NAME -->` are rewritten. Others are added."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.path, self.arguments = arguments.docs / name, arguments
        (arguments.docs / "charts").mkdir(parents=True, exist_ok=True)

    def write(self, name: str, *paragraphs: str, chart: Any = None) -> None:
        """Print a section and put it in the page, with its chart."""
        body = "\n\n".join(paragraphs)
        print(f"{body}\n", flush=True)
        if chart is not None:
            chart.savefig(self.path.parent / "charts" / f"{name}.png", dpi=80)
            plt.close(chart)
            body += f"\n\n![Chart: {name.replace('-', ' ')}](charts/{name}.png)"
        section = f"<!-- {name} -->\n{body}\n<!-- /{name} -->"
        text = self.path.read_text(encoding="utf-8") if self.path.exists() else ""
        text, found = re.subn(f"<!-- {name} -->.*?<!-- /{name} -->", lambda _: section, text, flags=re.DOTALL)
        self.path.write_text(text if found else f"{text}\n{section}\n", encoding="utf-8")

    def conditions(self, origins: Iterable[str], threads: int | None = None, limited: str = "a fit") -> str:
        """The sentence that says how the figures came about, on data of these origins."""
        given = self.arguments
        flags = " --data FOLDER" * bool(given.data) + " --openml" * given.openml + " --quick" * given.quick
        data = " and ".join(sorted({_ORIGINS[origin] for origin in origins}))
        count = thread_count(threads)
        machine = f"{count} thread{'s' * (count > 1)} of {_processor()} ({instruction_set()})"
        limit = f" The time limit is {given.max_time:g} s for {limited}." if given.max_time else ""
        return f"Measured by `{given.command}{flags}` on {data}, with {machine}.{limit}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """A Markdown table whose columns after the first few are aligned right."""
    rule = ["---" if column < text_columns else "--:" for column in range(len(header))]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, rule, *rows))


def digits(value: float) -> str:
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".") if value >= 1e-4 else f"{value:.5f}"


def seconds(run: Run, unit: float = 1.0) -> str:
    """A run's time if it was certified, and otherwise what became of it."""
    if run.converged:
        return digits(run.seconds / unit)
    return run.status if run.model is None else f"{run.status} (gap {run.gap:.2g})"


def figure(*panels: tuple[str, str]) -> tuple[Any, Any]:
    """A small figure and its axes, one for each pair of labels."""
    chart, axes = plt.subplots(
        1, len(panels), figsize=(1.5 + 3.2 * len(panels), 3.2), layout="constrained", squeeze=False
    )
    for ax, (x, y) in zip(axes[0], panels, strict=True):
        ax.set(xlabel=x, ylabel=y)
        ax.set_axisbelow(True)
        ax.grid(alpha=0.3)
    return chart, axes[0]


def logarithmic(ax: Any, ticks: Sequence[float]) -> None:
    """Make both axes logarithmic, with these ticks along x."""
    ax.set(xscale="log", yscale="log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)
    plain_ticks(ax.yaxis)


def _folder(path: str) -> Path:
    if not Path(path).is_dir():
        raise argparse.ArgumentTypeError(f"{path} is not a folder")
    return Path(path)


def _processor() -> str:
    with suppress(OSError, IndexError):
        return str(re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])
    return platform.processor() or platform.machine()
