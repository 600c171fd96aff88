"""svm-train's options, which `train`, `tune` and `compare` share."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

ESTIMATORS = ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR")
KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")


def joined(argv: Sequence[str]) -> list[str]:
    """Attach the values that argparse would misread to their options: `-w1 5`, `-r -1e-3` and `--log2c -5,15,2`."""
    words: list[str] = []
    for word in argv:
        if words and re.fullmatch(r"-w[-+]?[\d.]+", words[-1]):
            words[-1] = f"-w={words[-1][2:]}:{word}"
        elif words and re.fullmatch(r"-[a-z]|--[\w-]+", words[-1]) and re.match(r"-\.?\d", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def number(test: Callable[[float], bool], wanted: str, kind: type = float) -> Callable[[str], Any]:
    """An argument type for the finite numbers that pass `test`. An integer may be written 3.0."""

    def convert(word: str) -> Any:
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and kind(value) == value and test(value)):
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {word!r}")
        return kind(value)

    return convert


def or_auto(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    """An argument type that also takes the word "auto"."""
    return lambda word: word if word == "auto" else convert(word)


POSITIVE = number(lambda value: value > 0, "a positive number")
COUNT = number(lambda value: value >= 0, "0 or a positive integer", int)
SWITCH = number(lambda value: value in (0, 1), "0 or 1", int)
SEVERAL = number(lambda value: value >= 2, "an integer of at least 2", int)
THREADS = number(lambda value: value != 0, "a non-zero integer", int)
_NOT_NEGATIVE = number(lambda value: value >= 0, "0 or a positive number")
_TYPE = number(lambda value: 0 <= value <= 4, "0, 1, 2, 3 or 4", int)
_SHARE = number(lambda value: 0 < value <= 1, "above 0 and at most 1")


def _class_weight(word: str) -> tuple[int, float]:
    label, colon, weight = word.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError("write the label directly after -w and then the weight, as in -w1 5")
    return number(lambda _: True, "followed by an integer label", int)(label), _NOT_NEGATIVE(weight)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Declare the training file and the options that describe a model, with LIBSVM's defaults."""
    parser.add_argument("training_file", help="rows in LIBSVM's format, plain or as .gz, .bz2 or .xz")
    for flag, name, convert, default, meaning in (
        ("-s", "type", _TYPE, 0, "0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"),
        ("-t", "kernel", _TYPE, 2, "0 linear, 1 polynomial, 2 Gaussian, 3 sigmoid, 4 precomputed"),
        ("-d", "degree", COUNT, 3, "of the polynomial kernel"),
        ("-g", "gamma", _NOT_NEGATIVE, 0, "of the kernel, where 0 stands for 1 / the largest index"),
        ("-r", "coef0", number(lambda _: True, "a number"), 0, "of the polynomial and sigmoid kernels"),
        ("-c", "C", POSITIVE, 1, "the cost of errors, for types 0, 3 and 4"),
        ("-n", "nu", _SHARE, 0.5, "for types 1, 2 and 4"),
        ("-p", "epsilon", _NOT_NEGATIVE, 0.1, "errors up to this size are free, for type 3"),
        ("-m", "cache_size", or_auto(POSITIVE), 100, "MB for kernel columns, or auto"),
        ("-e", "tol", POSITIVE, 0.001, "the largest KKT gap of a finished fit"),
        ("-h", "shrinking", SWITCH, 1, "1 sets settled variables aside"),
    ):
        parser.add_argument(flag, dest=name, type=convert, default=default, help=f"{meaning} (default: {default})")
    parser.add_argument(
        "-w",
        dest="weights",
        type=_class_weight,
        action="append",
        default=[],
        metavar="",
        help="as in -w1 5 or -w-1 0.5: a factor on C for the class with that label, for type 0",
    )
    add_output_options(parser)


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    """Declare the model file and the options of a fit that is kept."""
    parser.add_argument("model_file", nargs="?", help="default: the training file's name plus .model, in this folder")
    parser.add_argument("-b", dest="probability", type=SWITCH, default=0, help="1 fits probabilities (default: 0)")
    parser.add_argument("--solver", default="auto", help="auto (the default), smo, gvpm, dense_qp or a plugin")
    parser.add_argument("--working-set-size", type=or_auto(SEVERAL), default="auto", metavar="N", help="default: auto")
    add_threads_option(parser)


def add_threads_option(parser: argparse.ArgumentParser) -> None:
    """Declare --threads."""
    parser.add_argument("--threads", type=THREADS, metavar="N", help="default: every core")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    """Declare -q and --progress."""
    parser.add_argument("-q", dest="quiet", action="store_true", help="print only what was asked for, and warnings")
    parser.add_argument("--progress", action="store_true", help="show progress even if standard error is no terminal")


def shows_progress(arguments: argparse.Namespace) -> bool:
    """Whether to draw progress bars. They would litter a log, so by default they go to a terminal only."""
    return arguments.progress or (sys.stderr.isatty() and not arguments.quiet)


def followed(
    items: Iterable[Any], arguments: argparse.Namespace, title: str, unit: str, delay: float = 0
) -> Iterable[Any]:
    """`items`, with a progress bar if one is wanted."""
    if not shows_progress(arguments):
        return items
    from tqdm import tqdm

    return tqdm(items, title, unit=f" {unit}", leave=False, delay=delay)
