"""Train a model, with the options and files of LIBSVM's svm-train."""

import argparse
from typing import Any

import fastsvm
from fastsvm.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    options.add_model_options(parser)
    parser.add_argument("-v", dest="folds", type=options.SEVERAL, help="cross-validate, and write no model")
    options.add_fit_options(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write the model, or with -v print its cross-validated score."""
    from fastsvm.cli import fitting
    from fastsvm.cli.files import model_path
    from fastsvm.cli.predicting import regression_scores
    from fastsvm.cli.training import fit_settings, read_training

    path = None if arguments.folds else model_path(arguments)
    training = read_training(arguments, probability=bool(arguments.probability), **fit_settings(arguments))
    if path is not None:
        model = fitting.fit_for_libsvm(training, arguments)
        fastsvm.save_libsvm(model, path, zero_based=training.zero_based)
        if not arguments.quiet:
            _print_summary(model)
        return
    predicted = fitting.held_out_predictions(training, arguments.folds, arguments)
    if isinstance(training.model, (fastsvm.SVR, fastsvm.NuSVR)):
        for name, score in regression_scores(predicted, training.y).items():
            print(f"Cross Validation {name} = {score:g}")
    else:
        print(f"Cross Validation Accuracy = {100 * (predicted == training.y).mean():g}%")


def _print_summary(model: Any) -> None:
    report = model.report_
    print(f"optimization {'finished' if report.converged else 'stopped'}, #iter = {report.inner_iterations}")
    if len(model.intercept_) == 1 and not isinstance(model, fastsvm.NuSVC):  # whose objective has another scale
        flipped = getattr(model, "class_order_", [1])[0] == 0
        print(f"obj = {report.objective:f}, rho = {model.intercept_[0] * (1 if flipped else -1):f}")
    print(f"Total nSV = {len(model.support_)}")
