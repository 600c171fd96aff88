"""scikit-learn's five kernel SVMs, on the one problem and the one loop.

A fit checks its input (`parameters`, `inputs`, `weights`), cuts it into tasks (`one_vs_one`, `probability`) and hands
them to a `training.Trainer`, which turns each into a problem through one of the `formulations` and solves it. A
classifier's tasks pass through a `tournament`, which solves the small ones together.
"""

from fastsvm.estimators.classifiers import SVC, NuSVC
from fastsvm.estimators.one_class import OneClassSVM
from fastsvm.estimators.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]

for _estimator in (SVC, SVR, NuSVC, NuSVR, OneClassSVM):
    _estimator.__module__ = "fastsvm"  # pickles name a class by its module, and only the public name is here to stay
