"""Predict with a model, with the options and files of LIBSVM's svm-predict."""

import argparse

from fastsvm.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("test_file", help="rows in LIBSVM's format, plain or as .gz, .bz2 or .xz")
    parser.add_argument("model_file", help="LIBSVM's model text, or a file from fastsvm.save")
    parser.add_argument("output_file", help="gets a line for each row")
    parser.add_argument("-b", dest="probability", type=options.SWITCH, default=0, help="1 writes probabilities too")
    parser.add_argument(
        "--zero-based", action="store_true", help="for a model from fastsvm.save: its first feature is index 0, not 1"
    )
    options.add_threads_option(parser)
    options.add_output_options(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write the predictions, and print their score against the file's labels."""
    from fastsvm.cli.files import output_path, read_rows
    from fastsvm.cli.predicting import Predictor
    from fastsvm.io.text import write_pieces

    path = output_path(arguments.output_file, arguments.test_file, arguments.model_file)
    predictor = Predictor(arguments)
    X, y = read_rows(arguments.test_file, arguments)
    predicted, lines = predictor.predict(X)
    write_pieces(["\n".join([*lines, ""])], path)
    if not arguments.quiet:
        for message in predictor.messages(predicted, y):
            print(message)
