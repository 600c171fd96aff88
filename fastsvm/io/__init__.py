"""Files: fastsvm's own models (`archive`), LIBSVM's models (`libsvm`) and LIBSVM's data (`data`).

Every writer goes through `atomic.replacing`, so a failure leaves an existing file as it was.
"""

from fastsvm.io.archive import load, save
from fastsvm.io.libsvm import load_libsvm, save_libsvm

__all__ = ["load", "load_libsvm", "save", "save_libsvm"]
