"""The files that a command reads and writes."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from fastsvm.cli.options import followed
from fastsvm.io.atomic import require_writable
from fastsvm.io.data import read_data
from fastsvm.qp.arrays import Vector


def read_rows(path: str, arguments: Namespace) -> tuple[Any, Vector]:
    """`read_data`, with a progress bar once it has taken a second."""
    return read_data(path, lambda lines: followed(lines, arguments, "Reading", "lines", delay=1))


def output_path(path: str, *inputs: str) -> str:
    """`path`, if it can be written and is none of the inputs."""
    require_writable(path)
    if os.path.isfile(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise ValueError(f"{path} is an input, so it cannot be the output as well")
    return path


def model_path(arguments: Namespace) -> str:
    """Where the model goes."""
    return output_path(arguments.model_file or f"{Path(arguments.training_file).name}.model", arguments.training_file)
