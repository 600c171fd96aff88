"""Estimators to and from LIBSVM's model text."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastsvm.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from fastsvm.estimators.base import dense
from fastsvm.estimators.one_vs_one import class_pairs
from fastsvm.estimators.state import new_state, restore, state_of
from fastsvm.io.archive import require_model
from fastsvm.io.atomic import FilePath
from fastsvm.io.data import with_width
from fastsvm.io.libsvm_text import KERNEL_PARAMETERS, TYPES, ModelText, read_text, write_text

_ESTIMATORS: dict[str, Any] = dict(zip(TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True))
_TYPES = {estimator: name for name, estimator in _ESTIMATORS.items()}
_CERTAIN = 100.0  # a sigmoid's offset that gives a pair to one class


def save_libsvm(model: Any, path: FilePath, *, zero_based: bool = False) -> None:
    """Write a fitted model as text that LIBSVM loads, and predicts the same with.

    Column 0 of X becomes index 1, or index 0 with `zero_based`. A model that the format cannot hold raises a ValueError
    with the reason. Feature names, training parameters and `report_` are not stored.
    """
    if refusal := _refusal(require_model(model)):
        remedy = "pickle" if callable(getattr(model, "kernel", None)) else "fastsvm.save"
        raise ValueError(f"LIBSVM's model text cannot hold {refusal}. Use {remedy}.")
    fitted = state_of(model)[0]["fitted"]
    kernel = fitted["kernel"] | {"gamma": float(np.ravel(model.kernel_.gamma)[0])}
    name = "polynomial" if kernel["name"] == "poly" else kernel["name"]
    classes = len(fitted.get("classes", ())) or 2
    sign = -1 if "classes" in fitted and classes == 2 else 1  # scikit-learn has two classes the other way round
    header = {"svm_type": _TYPES[type(model)], "kernel_type": name} | {
        key: kernel[key] for key in KERNEL_PARAMETERS[name]
    }
    header |= {"nr_class": classes, "total_sv": len(model.support_), "rho": -sign * model.intercept_}
    if "noise_scale" in fitted:
        header["probA"] = fitted["noise_scale"]
    if "density_marks" in fitted:
        header["prob_density_marks"] = fitted["density_marks"]
    text = ModelText(header, sign * dense(model.dual_coef_), _indexed_vectors(model, zero_based))
    if "classes" in fitted:
        header |= {"label": model.classes_.astype(np.int64), "nr_sv": model.n_support_}
        if len(model.probA_):
            first, second = (fitted["class_has_weight"][side].astype(int) for side in class_pairs(classes))
            header |= {"probA": model.probA_, "probB": model.probB_ + _CERTAIN * (second - first)}
        text = text.reordered(fitted.get("class_order", class_order(model.classes_, model.classes_)))
    write_text(text, path)


def class_order(classes: Any, y: Any) -> Any:
    """The places in sorted `classes` of LIBSVM's labels: in order of appearance in y, but always +1 before −1."""
    return np.array([1, 0]) if classes.tolist() == [-1, 1] else np.unique(y, return_index=True)[1].argsort()


def _refusal(model: Any) -> str:
    if type(model) not in _TYPES:
        return f"the scaling and the threshold of {type(model).__name__}"
    name, labels = model.kernel_.name, getattr(model, "classes_", np.arange(2))
    if callable(name):
        return "a callable kernel"
    if name != "poly" and name not in KERNEL_PARAMETERS:
        return f"the {name} kernel, which LIBSVM lacks"
    if name not in ("linear", "precomputed") and np.ptp(model.kernel_.gamma):
        return "a gamma for each feature"
    if labels.dtype.kind not in "iuf" or not all(-(2**31) <= label < 2**31 for label in labels.tolist()):
        return f"labels other than 32-bit integers, such as {labels[-1]}"
    if len(labels) > 2 and model.break_ties:
        return "break_ties=True, since LIBSVM settles a tied vote by the order of the labels"
    return ""


def _indexed_vectors(model: Any, zero_based: bool) -> sp.csr_array:
    count = len(model.support_)
    if model.kernel_.name == "precomputed":  # each is its serial number at index 0
        return sp.csr_array((model.support_ + 1.0, np.zeros(count, dtype=np.intp), np.arange(count + 1)), (count, 1))
    vectors, shift = sp.csr_array(model.support_vectors_), int(not zero_based)
    return sp.csr_array((vectors.data, vectors.indices + shift, vectors.indptr), (count, vectors.shape[1] + shift))


def load_libsvm(path: FilePath, *, n_features: int | None = None, zero_based: bool = False) -> Any:
    """Read LIBSVM's model text as a fitted estimator that predicts as LIBSVM does.

    Parameters
    ----------
    path
        The model, which may be compressed as .gz, .bz2 or .xz.
    n_features
        The number of columns that X will have. The text does not record it, so by default it is the fewest that hold
        the support vectors. For a precomputed kernel it is the number of training rows.
    zero_based
        Whether column 0 of X is index 0, and not index 1.
    """
    text = read_text(path)
    fitted: dict[str, Any] = {"n_support": np.array([text.header["total_sv"]], dtype=np.int32)}
    parameters, sign = {}, 1
    if text.header["svm_type"].endswith("svc"):
        order = text.header["label"].argsort()
        text, sign = text.reordered(order), -1 if len(order) == 2 else 1
        fitted = {key: text.header.get(key, np.empty(0)) for key in ("probA", "probB")}
        fitted |= {"classes": text.header["label"], "class_order": order.argsort()}
        fitted |= {"n_support": text.header["nr_sv"].astype(np.int32), "class_has_weight": np.ones(len(order), bool)}
        parameters["probability"] = "probA" in text.header
    elif "probA" in text.header:
        fitted["noise_scale"] = float(text.header["probA"][0])
    elif "prob_density_marks" in text.header:
        fitted["density_marks"] = text.header["prob_density_marks"]

    header = text.header
    name = "poly" if header["kernel_type"] == "polynomial" else header["kernel_type"]
    kernel = {key: header[key] for key in KERNEL_PARAMETERS[header["kernel_type"]]}
    support, vectors, width = _vectors(text, n_features, zero_based, path)
    fitted |= {"kernel": {"name": name} | kernel, "dual_coef": sign * text.coef, "intercept": -sign * header["rho"]}
    fitted |= {"support": support, "n_features_in": width, "shape_fit": (0, width), "fit_status": 0}
    model = object.__new__(_ESTIMATORS[header["svm_type"]])
    restore(model, new_state(parameters | kernel | {"kernel": name}, fitted))
    model.support_vectors_ = vectors
    return model


def _vectors(text: ModelText, n_features: int | None, zero_based: bool, path: FilePath) -> tuple[Any, Any, int]:
    """`support_`, `support_vectors_` and the number of features."""
    vectors, precomputed = text.vectors, text.header["kernel_type"] == "precomputed"
    support = np.arange(vectors.shape[0])
    if precomputed:
        support = vectors[:, :1].toarray().ravel() - 1
        if not ((support >= 0) & (support < 2**31) & (support % 1 == 0)).all():
            raise ValueError(f"{path} is damaged: with a precomputed kernel, each vector must be 0:serial_number")
    elif not zero_based:
        if vectors[:, :1].count_nonzero():
            raise ValueError(f"{path} uses index 0, so it was trained on data that counts from 0; pass zero_based=True")
        vectors = vectors[:, 1:]
    least = max(1, int(support.max(initial=0)) + 1 if precomputed else vectors.shape[1])
    if n_features is not None and n_features < least:
        raise ValueError(f"n_features is {n_features}, but the support vectors in {path} need {least}")
    width = n_features or least
    return support.astype(np.int32), np.empty((0, 0)) if precomputed else with_width(vectors, width), width
