"""scikit-learn's own tests of its SVMs, loaded from the installed package and run on our classes."""

import importlib.util
import re
import warnings
from types import SimpleNamespace
from unittest import mock

import pytest
import sklearn.svm

import fastsvm

if not sklearn.__version__.startswith(("1.9.", "1.10.")):
    pytest.skip("the exclusions are those for scikit-learn 1.9 and 1.10", allow_module_level=True)

OURS = {name: getattr(fastsvm, name) for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")}
LIBLINEAR_ONLY = re.compile(r"linearsv|linear_svm|liblinear|lsvc|crammer_singer|dual_auto")

PRIVATE, WORDING = "uses a private name", "matches the exact wording of a message"
NEGATIVE = "negative weights raise an error here, where scikit-learn reads them as 0"
EXCLUDED = {
    "test_svm": {
        "test_tweak_params": f"{PRIVATE}, _dual_coef_",
        "test_gamma_scale": f"{PRIVATE}, _gamma",
        "test_svc_raises_error_internal_representation": f"{PRIVATE}, _n_support",
        "test_libsvm_convergence_warnings": f"{WORDING}, and counts SMO iterations as max_iter",
        "test_svc_nonfinite_params": f"{WORDING}; ours names the overflow",
        "test_negative_sample_weights_mask_all_samples": WORDING,
        "test_negative_weights_svc_leave_just_one_label": NEGATIVE,
        "test_negative_weights_svc_leave_two_labels": NEGATIVE,
        "test_negative_weight_equal_coeffs": NEGATIVE,
        "test_bad_input": "a model fitted on dense data predicts on sparse data here",
        "test_svr_errors": "a kernel function that returns the wrong shape is refused by fit here, not by predict",
        "test_custom_kernel_not_array_input": "its kernel works on square blocks only, and ours get any block",
        "test_probability_raises_futurewarning": "probability is not deprecated here",
        "test_svc_nusvc_probA_probB_deprecated": "probA_ and probB_ are not deprecated here",
    },
    "test_sparse": {
        "test_timeout": f"{WORDING}, and counts SMO iterations as max_iter",
    },
}


@pytest.fixture
def global_random_seed():
    return 42  # scikit-learn's default


def load_with_our_classes(name):
    """A private copy of one of scikit-learn's test modules, in which every use of the five classes is ours."""
    spec = importlib.util.find_spec(f"sklearn.svm.tests.{name}")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.multiple(sklearn.svm, **OURS), warnings.catch_warnings():
        warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
        spec.loader.exec_module(module)
        module.svm = SimpleNamespace(**vars(sklearn.svm))
    return module


MODULES = {name: load_with_our_classes(name) for name in EXCLUDED}
for module_name, module in MODULES.items():
    for name, test in vars(module).items():
        if name.startswith("test_") and callable(test) and not LIBLINEAR_ONLY.search(name):
            reason = EXCLUDED[module_name].get(name)
            globals()[f"{module_name}_{name[5:]}"] = pytest.mark.skip(reason=reason)(test) if reason else test


def test_the_classes_are_ours_and_the_exclusions_exist():
    assert sklearn.svm.SVC is not fastsvm.SVC
    assert MODULES["test_svm"].SVR is fastsvm.SVR
    for name, module in MODULES.items():
        assert module.svm.SVC is fastsvm.SVC
        assert EXCLUDED[name].keys() <= vars(module).keys()
