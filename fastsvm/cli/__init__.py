"""The `fastsvm` command.

Each subcommand is a module with a docstring for its help, `add_arguments(parser)` and `run(arguments)`. It imports what
is heavy inside `run`, so that `--help` is quick, and reports a failure by raising.
"""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import fastsvm
from fastsvm.cli import demo

_COMMANDS = {"demo": demo}
_USAGE_ERROR, _INTERRUPTED = 2, 130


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
    """Run the command line and return its exit status. An error is one line on standard error."""
    arguments = _parser().parse_args(argv)
    try:
        _COMMANDS[arguments.command].run(arguments)
    except KeyboardInterrupt:
        print(f"fastsvm {arguments.command}: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except (ValueError, TypeError, OSError, MemoryError, ImportError, RuntimeError) as error:
        message = " ".join(str(error).split()) or type(error).__name__
        print(f"fastsvm {arguments.command}: error: {message}", file=sys.stderr)
        return 1
    return 0
