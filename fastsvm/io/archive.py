"""fastsvm's model file: NumPy's .npz, with the model's state as JSON in "header" and its arrays beside that.

JSON has no tuples, arrays, infinities or keys other than strings. In the state's values, each JSON object is therefore
one of those, named by its only key.
"""

import json
import math
import os
import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import fastsvm
from fastsvm.estimators.state import State, left_out, require_known_format, restore, state_of
from fastsvm.io.atomic import FilePath, replacing

_ESTIMATORS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "AutoSVC")
_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}
ARCHIVE_START, _LIBSVM_START, _PICKLE_START = b"PK", b"svm_type", b"\x80"


def save(model: Any, path: FilePath) -> None:
    """Write a fitted model to a file that this and every later release can `load`.

    The file holds plain arrays and no code, so a callable kernel is refused. A callback or a solver of your own is left
    out with a warning, since only a new fit would need it. If anything fails, an existing file stays as it was.
    """
    state, code = state_of(require_model(model))
    if callable(state["parameters"].get("kernel")) or callable(state["fitted"].get("kernel", {}).get("name")):
        raise ValueError(
            "A model with a callable kernel cannot be saved, because a model file holds no code. Use pickle, or fit "
            "with kernel='precomputed'."
        )
    arrays: dict[str, Any] = {}
    header = {"fastsvm": type(model).__name__, "format": state.pop("format"), "release": state.pop("release")}
    header["state"] = _encode(state, "model", arrays)
    with replacing(path) as file:
        np.savez(file, header=np.bytes_(json.dumps(header, allow_nan=False)), **arrays)
    for name in code:
        warnings.warn(left_out(name, state["parameters"][name]), stacklevel=2)


def require_model(model: Any) -> Any:
    """`model`, if it is one of fastsvm's and fitted."""
    name = type(model).__name__
    if name not in _ESTIMATORS or type(model) is not getattr(fastsvm, name):
        if name.endswith("SearchCV"):
            raise TypeError(f"A {name} is a search and not a model; save its best_estimator_")
        advice = "The model comes first, then the path." if isinstance(model, (str, os.PathLike)) else "Use pickle."
        raise TypeError(
            f"A model file holds fastsvm's {', '.join(_ESTIMATORS)}, not {type(model).__module__}.{name}. {advice}"
        )
    check_is_fitted(model)
    return model


def load(path: FilePath) -> Any:
    """Read a model that `save` wrote. It predicts exactly as the saved one did, and loading runs no code from the file.

    Raises a ValueError that names the cause if the file is damaged, of another kind, or from a later release.
    """
    with open(path, "rb") as file:
        start = file.read(len(_LIBSVM_START))
        if not start.startswith(ARCHIVE_START):
            raise ValueError(f"{path} is not a fastsvm model file{_what_else(start)}")
        try:
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive) if "header" in archive else {}
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy report damage with half a dozen types
            raise ValueError(f"{path} is truncated or damaged ({error})") from None
    try:
        header = json.loads(arrays["header"].item())
        name, state = header["fastsvm"], {"format": int(header["format"]), "release": header["release"]}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not a fastsvm model file: it is an archive without fastsvm's header") from None
    require_known_format(state)
    if name not in _ESTIMATORS:
        raise ValueError(f"{path} holds a {name} from fastsvm {state['release']}. Upgrade fastsvm.")
    model = object.__new__(getattr(fastsvm, name))
    try:
        restore(model, state | _decode(header["state"], arrays))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: its header does not describe a model ({error!r})") from None
    return model


def _what_else(start: bytes) -> str:
    if start == _LIBSVM_START:
        return ": it is LIBSVM's model text, which fastsvm.load_libsvm reads"
    if start.startswith(_PICKLE_START):
        return ": it looks like a pickle, which pickle.load reads"
    return "" if start else ": it is empty"


def _encode(value: Any, name: str, arrays: State) -> Any:
    """`value` as JSON data, with its arrays moved to `arrays` under their paths in the state."""
    if isinstance(value, np.ma.MaskedArray):
        return {"masked": _encode([value.data, np.ma.getmaskarray(value)], name, arrays)}
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.hasobject:  # np.save would pickle it
            kind = "objects" if value.dtype == object else "strings"
            return {kind: [value.shape, _encode(value.ravel().tolist(), name, arrays)]}
        key = f"{len(arrays)}-{name}"
        arrays[key] = value
        return {"array" if isinstance(value, np.ndarray) else "item": key}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (list, tuple)):
        items = [_encode(item, name, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        names = [key if isinstance(key, str) and key.isidentifier() else name for key in value]
        pairs = zip(value.items(), names, strict=True)
        return {"dict": [[_encode(key, name, arrays), _encode(item, own, arrays)] for (key, item), own in pairs]}
    if isinstance(value, np.random.RandomState):
        return {"random": _encode(value.get_state(legacy=False), name, arrays)}
    if hasattr(value, "__array__") or isinstance(value, range):  # such as widths in a pandas Series
        return _encode(np.asarray(value), name, arrays)
    raise TypeError(f"The model's {name} holds {value!r}, and a model file holds only plain data. Use pickle.")


def _decode(value: Any, arrays: State) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    content = _decode(content, arrays)
    match kind:
        case "array":
            return arrays[content]
        case "masked":
            return np.ma.MaskedArray(*content)
        case "item":
            return arrays[content][()]
        case "objects" | "strings":
            objects = np.fromiter(content[1], dtype=object).reshape(content[0])
            return objects if kind == "objects" else objects.astype("T")
        case "float":
            return float(content)
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "random":
            random = np.random.RandomState(_GENERATORS[content["bit_generator"]]())
            random.set_state(content)
            return random
    raise KeyError(kind)
