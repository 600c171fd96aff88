"""A candidate's parameters as coordinates: each entry of a `class_weight` dict is an axis of its own."""

from collections.abc import Hashable, Mapping
from math import inf
from numbers import Real
from typing import Any

from sklearn.pipeline import Pipeline

Params = dict[str, Any]
Axis = tuple[Any, ...]  # (name,), or (name, label) for one class's weight

_CONTINUOUS = ("C", "gamma", "nu", "epsilon", "class_weight")


def last_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of the parameters of a Pipeline's last step, and that step. Anything else is its own last step."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        return f"{name}__", step
    return "", estimator


def short_name(axis: Axis) -> str:
    """The parameter's name without the steps that lead to it."""
    return axis[0].rpartition("__")[2]


def coordinates(params: Mapping[str, Any]) -> dict[Axis, Any]:
    """The value on each axis."""
    point: dict[Axis, Any] = {}
    for name, value in params.items():
        if short_name((name,)) == "class_weight" and isinstance(value, dict) and value:
            point.update(((name, label), weight) for label, weight in value.items())
        else:
            point[name,] = value
    return point


def moved(params: Mapping[str, Any], point: Mapping[Axis, Any]) -> Params:
    """A copy of `params` with the values of `point` on its axes."""
    params = dict(params)
    for (name, *label), value in point.items():
        params[name] = {**params.get(name, {}), label[0]: value} if label else value
    return params


def is_continuous(axis: Axis, value: Any) -> bool:
    """Whether this is an SVM's parameter with a value that has a logarithm."""
    return short_name(axis) in _CONTINUOUS and isinstance(value, Real) and 0 < float(value) < inf


def identity(value: Any) -> Hashable:
    """A key that is equal for equal numbers and words, and otherwise for the same object, as a grid repeats it."""
    if isinstance(value, Real):
        return f"{float(value):.12g}", isinstance(value, int)  # 1 and 1.0 can mean a count and a share
    return value if isinstance(value, str) else id(value)


def fingerprint(params: Mapping[str, Any]) -> Hashable:
    """A key that is equal for candidates that differ only by rounding."""
    point = coordinates(params).items()
    return frozenset((axis, identity(float(value) if is_continuous(axis, value) else value)) for axis, value in point)
