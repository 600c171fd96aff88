"""What each parameter may be. The kernel's parameters, the solver and the sizes are checked where they are used."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any

import numpy as np

Rule = tuple[Callable[[Any], object], str]
_INTEGER = (int, np.integer)


def _number(test: Callable[[Any], bool], wanted: str) -> Rule:
    return lambda value: isinstance(value, (float, np.floating, *_INTEGER)) and test(value), wanted


def _choice(*words: str) -> Rule:
    return lambda value: isinstance(value, str) and value in words, " or ".join(map(repr, words))


def _either(*rules: Rule) -> Rule:
    return lambda value: any(test(value) for test, _ in rules), " or ".join(wanted for _, wanted in rules)


_NONE: Rule = (lambda value: value is None, "None")
_FLAG: Rule = (lambda value: isinstance(value, (bool, np.bool_)), "True or False")

_RULES: dict[str, Rule] = {
    "C": _number(lambda C: C > 0, "a positive number"),
    "nu": _number(lambda nu: 0 < nu <= 1, "a number above 0 and at most 1"),
    "epsilon": _number(lambda epsilon: 0 <= epsilon < inf, "a finite, non-negative number"),
    "tol": _number(lambda tol: 0 < tol < inf, "a finite, positive number"),
    "loss": _choice("hinge", "squared_hinge"),
    "decision_function_shape": _choice("ovr", "ovo"),
    "class_weight": _either(_NONE, _choice("balanced"), (lambda value: isinstance(value, dict), "a dict")),
    "max_iter": (lambda value: isinstance(value, _INTEGER) and value >= -1, "a number of steps, or -1 for no limit"),
    "max_time": _either(_NONE, _number(lambda seconds: seconds >= 0, "a non-negative number of seconds")),
    "callback": _either(_NONE, (callable, "a callable")),
    "random_state": _either(
        _NONE,
        (lambda value: isinstance(value, _INTEGER) and 0 <= value < 2**32, "an integer from 0 to 2^32 - 1"),
        (lambda value: isinstance(value, np.random.RandomState), "a RandomState"),
    ),
    "verbose": (lambda value: isinstance(value, (np.bool_, *_INTEGER)) and value >= 0, "True, False or a level"),
    # "deprecated" is what get_params() of scikit-learn 1.9's classifiers gives for False.
    "probability": (_either(_FLAG, _choice("deprecated"))[0], _FLAG[1]),
    "shrinking": _FLAG,
    "break_ties": _FLAG,
    "warm_start": _FLAG,
}


def check_parameters(parameters: Mapping[str, Any], owner: str) -> None:
    """Raise a ValueError that names the first parameter with a bad value."""
    for name, (test, wanted) in _RULES.items():
        if name in parameters and not test(parameters[name]):
            raise ValueError(f"The {name!r} parameter of {owner} must be {wanted}, not {parameters[name]!r}")
