"""A model as versioned plain data: the one definition behind model files and pickles.

A state holds numbers, strings, arrays, and lists and dicts of those. Its keys belong to the format and not to the code,
so modules and attributes may move. Every later release must open it: a new key must be optional, and any other change
raises `FORMAT`, converts the older states in `restore`, and adds its own sample files to the tests.
"""

import inspect
import pickle
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, is_dataclass
from numbers import Integral
from types import NoneType
from typing import Any, ClassVar

import scipy.sparse as sp

from fastsvm import __version__
from fastsvm.decomposition import Report
from fastsvm.estimators.plugins import pickled
from fastsvm.kernels import Kernel
from fastsvm.qp import available_solvers, get_solver, solver_name

FORMAT = 1
State = dict[str, Any]


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True, slots=True)
class Stored:
    """The attribute behind a key of the state, and the way to plain data and back."""

    attribute: str
    pack: Callable[[Any], Any] = _same
    unpack: Callable[[Any], Any] = _same


def _pack_matrix(matrix: Any) -> Any:
    if not sp.issparse(matrix):
        return matrix
    arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return {
        "container": "csr_array" if isinstance(matrix, sp.sparray) else "csr_matrix",
        "shape": matrix.shape,
    } | arrays


def _unpack_matrix(packed: Any) -> Any:
    if not isinstance(packed, dict):
        return packed
    container = sp.csr_array if packed["container"] == "csr_array" else sp.csr_matrix
    return container((packed["data"], packed["indices"], packed["indptr"]), shape=packed["shape"])


def _unpack_report(packed: State) -> Report:
    """Predictions do not depend on the report, so figures that a later release has added are dropped."""
    return Report(**{field.name: packed[field.name] for field in fields(Report) if field.name in packed})


FEATURES: dict[str, Stored] = {key: Stored(f"{key}_") for key in ("n_features_in", "feature_names_in")}
SVM_ATTRIBUTES = FEATURES | {
    "kernel": Stored("kernel_", lambda kernel: dict(vars(kernel)), lambda packed: Kernel(**packed)),
    "support": Stored("support_"),
    "support_vectors": Stored("support_vectors_", _pack_matrix, _unpack_matrix),
    "dual_coef": Stored("dual_coef_", _pack_matrix, _unpack_matrix),
    "intercept": Stored("intercept_"),
    "n_support": Stored("n_support_"),
    "shape_fit": Stored("shape_fit_"),
    "report": Stored("report_", asdict, _unpack_report),
    "fit_status": Stored("fit_status_"),
    "n_iter": Stored("n_iter_"),
    "fitted_C": Stored("_fitted_C"),
    "classes": Stored("classes_"),
    "class_weight": Stored("class_weight_"),
    "class_has_weight": Stored("_present"),
    "class_order": Stored("class_order_"),
    "probA": Stored("probA_"),
    "probB": Stored("probB_"),
    "noise_scale": Stored("noise_scale_"),
    "density_marks": Stored("density_marks_"),
}


class Persistent:
    """An estimator that `save` and pickle store as its state. It goes before `BaseEstimator` among the bases."""

    _stored: ClassVar[Mapping[str, Stored]]
    _prepared: dict[str, Any]  # built from the fitted attributes on first use, and never stored

    def __getstate__(self) -> State:
        """The state, with what only a pickle can hold: the user's own code, and attributes that others have set."""
        state, code = state_of(self)
        known = {"_prepared", *state["parameters"], *(stored.attribute for stored in self._stored.values())}
        state["others"] = {name: value for name, value in vars(self).items() if name not in known}
        if not state["fitted"]:  # on its way to a fit, which needs the code
            state["others"] |= code
        elif code:
            state["code"] = {name: _pack_code(value) for name, value in code.items()}
        return state

    def __setstate__(self, state: State) -> None:
        restore(self, state)
        vars(self).update(state["others"])
        for name, packed in state.get("code", {}).items():
            try:
                (vars(self)[name],) = pickle.loads(packed)
            except Exception:  # anything can go wrong in the user's code, and predictions do not need it
                warnings.warn(left_out(name, getattr(self, name)), stacklevel=2)


def _pack_code(code: Any) -> bytes:
    """A pickle of its own, so that a function which cannot be stored or found again does not take the model along."""
    with suppress(Exception):
        return pickled(code)
    return b""


def left_out(name: str, stand_in: Any) -> str:
    """The warning for a parameter that `state_of` replaced."""
    return f"The model is whole, but its {name} is code that could not go with it: a new fit uses {name}={stand_in!r}"


def new_state(parameters: dict[str, Any], fitted: dict[str, Any]) -> State:
    """A state in this release's format."""
    return {"format": FORMAT, "release": __version__, "parameters": parameters, "fitted": fitted}


def state_of(model: Persistent) -> tuple[State, dict[str, Any]]:
    """The model's state, and the parameters that have a stand-in there because they are code that only a fit runs."""
    own, table = vars(model), model._stored
    parameters = {name: own[name] for name in _defaults(type(model)) if name in own}
    fitted = {key: stored.pack(own[stored.attribute]) for key, stored in table.items() if stored.attribute in own}
    state, code = new_state(parameters, fitted), {}
    for name in ("callback", "scoring", "cv"):
        if not isinstance(parameters.get(name), NoneType | str | Integral | list | tuple):
            code[name], parameters[name] = parameters[name], _defaults(type(model))[name]
    if callable(solver := parameters.get("solver")):
        parameters["solver"] = solver_name(solver) if solver_name(solver) in available_solvers() else "auto"
        if packed := _pack_solver(solver):
            state["solver"] = packed
        else:
            code["solver"] = solver
    return state, code


def require_known_format(state: State) -> None:
    """Refuse a state from a later release."""
    if state["format"] > FORMAT:
        raise ValueError(
            f"The model was saved by fastsvm {state['release']} in format {state['format']}, but fastsvm {__version__} "
            f"reads formats up to {FORMAT}. Upgrade fastsvm."
        )


def restore(model: Persistent, state: State) -> None:
    """Fill a blank instance. A parameter that is newer than the state gets its default."""
    require_known_format(state)
    own, table = vars(model), model._stored
    if unknown := sorted(state["fitted"].keys() - table.keys()):
        raise ValueError(f"The model was saved by fastsvm {state['release']} and holds {unknown}. Upgrade fastsvm.")
    own |= {name: value for name, value in _defaults(type(model)).items() if value is not inspect.Parameter.empty}
    own |= state["parameters"]
    if "solver" in state:
        own["solver"] = _unpack_solver(state["solver"])
    for key, packed in state["fitted"].items():
        own[table[key].attribute] = table[key].unpack(packed)
    if state["fitted"]:
        model._prepared = {}


def _defaults(cls: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}


def _pack_solver(solver: Any) -> State | None:
    """A built-in solver as its name and options, or None if it is or holds someone else's."""
    name = solver_name(solver)
    if not (is_dataclass(solver) and type(solver).__module__.startswith("fastsvm.solvers.")):
        return None
    options = {field.name: getattr(solver, field.name) for field in fields(solver)}
    parts = {key: _pack_solver(options.pop(key)) for key in list(options) if callable(options[key])}
    return {"name": name, "options": options, "solvers": parts} if all(parts.values()) else None


def _unpack_solver(packed: State) -> Any:
    parts = {name: _unpack_solver(part) for name, part in packed["solvers"].items()}
    return get_solver(packed["name"], **packed["options"], **parts)
