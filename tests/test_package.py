"""The package's names, for programs and for type checkers."""

import runpy
from pathlib import Path

import fastsvm


def test_the_stub_has_exactly_the_public_names():
    stub = runpy.run_path(str(Path(fastsvm.__file__).with_suffix(".pyi")))
    declared = {name: value for name, value in stub.items() if not name.startswith("_")}
    assert declared == {name: getattr(fastsvm, name) for name in fastsvm.__all__}


def test_a_bare_import_reaches_the_subpackages(python):
    assert "threaded_blas" in python("import fastsvm; print(fastsvm.runtime.threaded_blas, fastsvm.search.AutoSVC)")
