"""The `fastsvm` command.

Each subcommand is a module with a docstring for its help, `add_arguments(parser)` and `run(arguments)`. It imports what
is heavy inside `run`, so that `--help` is quick, and reports a failure by raising.
"""

import argparse
import atexit
import gc
import re
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from typing import NoReturn

import fastsvm
from fastsvm.cli import compare, demo, predict, train, tune
from fastsvm.cli.options import joined

_COMMANDS = {"train": train, "predict": predict, "tune": tune, "compare": compare, "demo": demo}
_USAGE_ERROR, _INTERRUPTED = 2, 130
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n( .*\n)*")  # a search quotes those of its fits


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE_ERROR, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastsvm", description="Fast, exact kernel SVM training.")
    parser.add_argument("--version", action="version", version=f"fastsvm {fastsvm.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        # A command may keep -h for itself, as LIBSVM's tools do.
        module.add_arguments(
            commands.add_parser(name, help=summary, description=module.__doc__, conflict_handler="resolve")
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status. An error or a warning is one line on standard error."""
    if argv is None:
        # The process is ours. A fifth of a short run went into searching scikit-learn's modules for garbage.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    arguments = _parser().parse_args(joined(sys.argv[1:] if argv is None else argv))

    @cache  # a scorer may give the same warning for every fit of a search
    def tell(text: str) -> None:
        words = " ".join(_TRACEBACK.sub("", text).split())
        sys.stderr.write(f"fastsvm {arguments.command}: {words}\n")  # at one go, or threads would mix their words

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            _COMMANDS[arguments.command].run(arguments)
    except KeyboardInterrupt:
        tell("interrupted")
        return _INTERRUPTED
    except (ValueError, TypeError, OSError, MemoryError, ImportError, RuntimeError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        tell(f"error: {cause or type(error).__name__}")
        return 1
    except Exception as error:  # a plugin may raise anything
        tell(f"error: {type(error).__name__}: {error}")
        return 1
    return 0
