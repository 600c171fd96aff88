"""Order candidates into paths, on which each solution is a good start for the next."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from fastsvm.qp.arrays import Vector
from fastsvm.search.axes import Axis, Params, coordinates, identity, is_continuous, short_name


@dataclass(frozen=True, eq=False)
class Place:
    """Where a candidate lies. Those of one `family` differ only in the SVM's continuous parameters, in `logs`."""

    family: Hashable
    logs: dict[Axis, Vector]

    @classmethod
    def of(cls, params: Params, prefix: str) -> "Place":
        """The place of a candidate in which the SVM's parameters start with `prefix`."""
        fixed, logs = set(), {}
        for axis, value in coordinates(params).items():
            own = axis[0] == prefix + short_name(axis)
            widths = short_name(axis) == "gamma" and isinstance(value, np.ndarray) and value.dtype.kind == "f"
            if own and (is_continuous(axis, value) or (widths and value.size and (value > 0).all())):
                logs[axis] = np.log(np.array(value, dtype=np.float64))
            fixed.add((axis, logs[axis].shape if axis in logs else identity(value)))
        return cls(frozenset(fixed), logs)

    def distance(self, other: "Place") -> float:
        """How far it is to another place of the family."""
        return sum(float(np.abs(value - other.logs[axis]).mean()) for axis, value in self.logs.items())


def plan_paths(places: Sequence[Place], at_least: int) -> list[list[int]]:
    """The indices of `places` as paths, one per family and width, but cut up until there are `at_least` so many."""
    families = defaultdict(list)
    for index, place in enumerate(places):
        families[place.family].append(index)
    paths = []
    for members in families.values():
        levels = {axis: {i: float(places[i].logs[axis].mean()) for i in members} for axis in places[members[0]].logs}
        varied = [axis for axis in levels if len(set(levels[axis].values())) > 1]
        varied.sort(key=lambda axis: (short_name(axis) != "gamma", len(set(levels[axis].values()))))
        keys = [levels[axis] for axis in varied]
        if len(varied) > 1 and short_name(varied[0]) == "gamma":
            paths += [_snake(run, keys[1:]) for run in _runs(members, keys[0])]
        else:
            paths.append(_snake(members, keys))
    while len(paths) < min(at_least, len(places)):
        longest = max(paths, key=len)
        paths.append(longest[len(longest) // 2 :])
        del longest[len(longest) // 2 :]
    return paths


def _runs(members: list[int], key: dict[int, float]) -> list[list[int]]:
    """The members grouped by `key`, largest first: shrinking a cost keeps more of a solution than raising it."""
    runs = defaultdict(list)
    for index in members:
        runs[key[index]].append(index)
    return [runs[level] for level in sorted(runs, reverse=True)]


def _snake(members: list[int], keys: list[dict[int, float]]) -> list[int]:
    """To and fro through a grid, so that each step changes one parameter by one notch."""
    if not keys:
        return members
    runs = [_snake(run, keys[1:]) for run in _runs(members, keys[0])]
    return [index for turn, run in enumerate(runs) for index in (run[::-1] if turn % 2 else run)]
