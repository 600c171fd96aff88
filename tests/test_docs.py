"""The code in the docs runs as printed, their links lead somewhere, and the API page is complete."""

import inspect
import re
import shlex
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
from gpus import require_gpu

import fastsvm
from fastsvm.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(page):
    return page.read_text(encoding="utf-8")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def steps(page):
    """The page's Python blocks and `fastsvm` commands in order, as (language, code)."""
    text, found = read(page), []
    for block in FENCE.finditer(text):
        language, code = block.groups()
        if language == "python":  # padded, so that a traceback gives the line in the page
            found.append((language, "\n" * text.count("\n", 0, block.start(2)) + code))
        elif language == "sh":
            found += [(language, line) for line in code.splitlines() if line.startswith("fastsvm ")]
    return found


# What a page's text claims of its code, beyond that it runs and every fit converges.
CLAIMS = {
    "README.md": "model.report_.gap <= model.tol",
    "command-line.md": "len(Path('predictions.txt').read_text().split()) == 200 and Path('tuned.txt').exists()",
    "core.md": "0.08 < (y > curve + 1e-3).mean() <= 0.1 and len(indices) == 256",
    "dask.md": "model.score(X.compute(), y.compute()) > 0.95 and search.best_score_ > 0.8",
    "files.md": "model.score(X, y) > 0.95",
    "gpu.md": "model.report_.gap <= model.tol and (labels == y).mean() > 0.9",
    "solvers.md": "all(run.converged for run in result) and Path('solvers.png').exists()",
    "writing-a-solver.md": "model.report_.solver == 'pair_steps' and fastsvm.certify(model, X, y).gap <= 1e-3",
}


@each([page for page in PAGES if steps(page)])
@pytest.mark.usefixtures("private_registry")
@pytest.mark.filterwarnings(
    "error::sklearn.exceptions.ConvergenceWarning",
    "error::sklearn.exceptions.FitFailedWarning",
    "error::fastsvm.decomposition.ConvergenceWarning",
)
def test_the_code_runs(page, tmp_path, monkeypatch, request):
    pytest.importorskip("matplotlib").use("agg")
    request.addfinalizer(lambda: import_module("matplotlib.pyplot").close("all"))
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in steps(page):
        if re.search("cuda|cupy", code):
            require_gpu()
        if language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            assert main(shlex.split(code, comments=True)[1:]) == 0, code
    if page.name in CLAIMS:
        assert eval(CLAIMS[page.name], names | {"Path": Path})


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", read(page)))
    return [((page.parent / path if path else page).resolve(), anchor) for path, anchor in targets]


@each(PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {path for path, _ in links(PAGES[0])}


API = re.findall(r"^\| `([\w.]+)` \|.*\]\(.*\) \|$", read(ROOT / "docs/api.md"), re.MULTILINE)


def lookup(name):
    return resolve_name(name) if "." in name else getattr(fastsvm, name)


def test_the_api_page_has_every_exported_name_once():
    assert sorted(name for name in API if "." not in name) == fastsvm.__all__
    exported = [f"{module}.{name}" for module in ("fastsvm.lab", "fastsvm.search") for name in lookup(module).__all__]
    solvers = [type(fastsvm.get_solver(name)) for name in fastsvm.available_solvers()]
    built_in = [solver for solver in solvers if solver.__module__.startswith("fastsvm.")]
    assert {*map(lookup, exported), *built_in} <= set(map(lookup, API))


@each(PAGES)
def test_the_api_page_has_every_name_that_a_page_uses(page):
    used = re.findall(r"[`\s](fastsvm(?:\.\w+){2,})", read(page))
    for module, names in re.findall(r"from (fastsvm\.[\w.]+) import ([\w, ]+)", read(page)):
        used += [f"{module}.{name}" for name in names.replace(",", " ").split()]
    public = list(map(lookup, API))
    assert [name for name in used if not inspect.ismodule(lookup(name)) and lookup(name) not in public] == []


@pytest.mark.parametrize("name", API)
def test_a_public_name_and_its_members_have_docstrings(name):
    public = lookup(name)
    assert public.__doc__
    assert not public.__doc__.startswith(f"{public.__name__}("), "that is only a dataclass's signature"
    ours = [base for base in getattr(public, "__mro__", ()) if base.__module__.startswith("fastsvm")]
    members = {
        member
        for base in ours
        for member, value in vars(base).items()
        if not member.startswith("_") and hasattr(value, "__get__") and not inspect.ismemberdescriptor(value)
    }
    fields = getattr(public, "__dataclass_fields__", ())
    assert [member for member in members if member not in fields and not getattr(public, member).__doc__] == []
