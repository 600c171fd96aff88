"""Train one model with several solvers, and print their times and certified gaps."""

import argparse
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import fastsvm
from fastsvm.cli import options


def _list_of(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda words: [convert(word) for word in words.split(",")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    sizes, threads = _list_of(options.or_auto(options.SEVERAL)), _list_of(options.THREADS)
    parser.add_argument("--solver", "--solvers", type=_list_of(str), metavar="A,B", help="default: all")
    parser.add_argument("--working-set-size", "--working-set-sizes", type=sizes, metavar="M,N", help="default: auto")
    parser.add_argument("--threads", type=threads, metavar="M,N", help="default: every core")
    parser.add_argument("--squared-hinge", action="store_true", help="the loss that npa needs, for type 0")
    parser.add_argument(
        "--max-time", type=options.POSITIVE, default=60, metavar="SECONDS", help="per fit (default: 60)"
    )
    repeats = options.number(lambda count: count > 0, "a positive integer", int)
    parser.add_argument("--repeats", type=repeats, default=1, metavar="N", help="of each fit; the fastest counts")
    parser.add_argument("--plot", metavar="FILE", help="draw the comparison in a .png, .svg or .pdf file")
    options.add_model_options(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print the table. It is a failure if no solver converges."""
    from fastsvm.cli.files import output_path
    from fastsvm.cli.training import read_training
    from fastsvm.io.atomic import replacing
    from fastsvm.lab.results import Comparison

    if arguments.squared_hinge and arguments.type != 0:
        raise ValueError("--squared-hinge applies to C-SVC (-s 0) only")
    if arguments.plot:
        chart_format = Path(output_path(arguments.plot, arguments.training_file)).suffix[1:].lower()
        if chart_format not in ("png", "svg", "pdf"):
            raise ValueError(f"--plot must name a .png, .svg or .pdf file, not {arguments.plot}")
        import_module("fastsvm.search.pyplot")  # so that matplotlib is missed before the fits
    training = read_training(arguments, loss="squared_hinge" if arguments.squared_hinge else "hinge")
    solvers = arguments.solver or fastsvm.available_solvers()
    settings = {"working_set_sizes": arguments.working_set_size, "n_jobs": arguments.threads}
    settings |= {"max_time": arguments.max_time, "repeats": arguments.repeats}
    # Each call starts a process, which is worth it only to move the bar.
    batches = [[solver] for solver in solvers] if options.shows_progress(arguments) else [solvers]
    result = Comparison(
        run
        for batch in options.followed(batches, arguments, "Comparing", "solvers")
        for run in fastsvm.compare_solvers(training.model, training.X, training.y, solvers=batch, **settings)
    )
    print(result, flush=True)
    if result.fastest is None:
        raise RuntimeError("no solver converged")
    if arguments.plot:
        with replacing(arguments.plot) as file:
            result.plot().savefig(file, format=chart_format)
