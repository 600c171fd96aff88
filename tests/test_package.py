"""What type checkers see of the package."""

import runpy
from pathlib import Path

import fastsvm


def test_the_stub_has_exactly_the_public_names():
    stub = runpy.run_path(str(Path(fastsvm.__file__).with_suffix(".pyi")))
    declared = {name: value for name, value in stub.items() if not name.startswith("_")}
    assert declared == {name: getattr(fastsvm, name) for name in fastsvm.__all__}
