"""train, predict, tune and compare, with LIBSVM's library as the judge."""

import bz2
import gzip
import lzma
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import outputs, sample
from sklearn.datasets import dump_svmlight_file
from threadpoolctl import threadpool_limits

import fastsvm
from fastsvm import SVC, SVR, load_libsvm
from fastsvm.cli import main
from fastsvm.io.data import read_data
from fastsvm.io.libsvm_probability import density_marks
from fastsvm.qp import registry

ROWS = "+1 1:0.5 3:-2\n-1 2:1e-3\n-1\n"


def write(name, X, y, zero_based=False):
    dump_svmlight_file(X, y, name, zero_based=zero_based)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A folder with two classes, three classes in the order 9, 4, 6, and real targets. LIBSVM gets one thread."""
    monkeypatch.chdir(tmp_path)
    X, y = sample(SVC, rows=90, classes=3)
    y[:3] = 2, 0, 1
    write("three", X.round(3), np.take([4, 6, 9], y))
    write("two", X.round(3), np.where(y == 1, 1, -1))
    write("real", X.round(3), sample(SVR, rows=90)[1].round(3))
    with threadpool_limits(1, "openmp"):
        yield


@pytest.fixture
def run(capsys):
    """Run a command, check its status, and return its standard output, or its standard error if it is to fail."""

    def command(line, status=0, warning=""):
        try:
            found = main(shlex.split(line))
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, err
        assert err.count("\n") == bool(status or warning), err
        assert warning in err
        return err if status else out

    return command


def libsvm_train(options, name):
    svmutil = pytest.importorskip("libsvm.svmutil")
    y, rows = svmutil.svm_read_problem(name)
    svmutil.svm_save_model("theirs", svmutil.svm_train(y, rows, f"-q {options}"))


def libsvm_predict(name, model, options=""):
    svmutil = pytest.importorskip("libsvm.svmutil")
    return svmutil.svm_predict(*svmutil.svm_read_problem(name), svmutil.svm_load_model(model), f"-q {options}")


def header(name):
    lines = Path(name).read_text().partition("\nSV\n")[0].splitlines()
    return {key: words for key, *words in map(str.split, lines)}


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("", "two"),
        ("-g 0 -c 4 -w-1 0.5 -w+1 3 -w1 2 -m 40 -h 0", "two"),
        ("-t 1 -d 2 -r 1 -w9 5", "three"),
        ("-s 1 -n 0.3 -g 0.5", "three"),
        ("-t 3 -g 0.01 -r -1e-1", "three"),
        ("-s 2 -n 0.2", "two"),
        ("-s 3 -t 0 -p 0.3", "real"),
        ("-s 4 -c 2", "real"),
    ],
)
def test_train_fits_libsvms_model(options, name, run):
    out = run(f"train {options} -e 1e-7 {name} ours")
    libsvm_train(f"{options} -e 1e-7", name)
    ours, theirs = header("ours"), header("theirs")
    assert list(ours) == list(theirs)
    for key in ours:
        assert ours[key] == theirs[key] or np.allclose(np.double(ours[key]), np.double(theirs[key]), atol=1e-4)
    X = read_data(name)[0][:, 1:]
    assert_allclose(outputs(load_libsvm("ours"), X), outputs(load_libsvm("theirs"), X), atol=1e-4)
    assert out.endswith(f"Total nSV = {theirs['total_sv'][0]}\n")
    if len(theirs["rho"]) == 1:
        assert float(re.search(r"rho = (.*)", out)[1]) == pytest.approx(float(theirs["rho"][0]), abs=1e-4)


def test_the_default_model_goes_in_the_current_folder(run, monkeypatch):
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert run("train -q --solver gvpm --threads 1 --working-set-size 16 ../two") == ""
    assert os.listdir() == ["two.model"]


@pytest.mark.parametrize("trainer", ["libsvm", "fastsvm"])
def test_predict_writes_what_svm_predict_does(trainer, run):
    libsvm_train("-b 1", "three") if trainer == "libsvm" else run("train -b 1 three theirs")
    labels, (accuracy, _, _), _ = libsvm_predict("three", "theirs")
    assert run("predict three theirs out").splitlines() == [
        "Model supports probability estimates, but disabled in prediction.",
        f"Accuracy = {accuracy:g}% ({round(accuracy * 0.9)}/90) (classification)",
    ]
    assert Path("out").read_text() == "".join(f"{label:g}\n" for label in labels)

    assert run("predict -q -b 1 three theirs out") == ""
    assert Path("out").read_text().startswith("labels 9 4 6\n")
    table = np.loadtxt("out", skiprows=1)
    assert_allclose(table[:, 1:], libsvm_predict("three", "theirs", "-b 1")[2], atol=5e-3)
    assert_array_equal(table[:, 0], np.take([9, 4, 6], table[:, 1:].argmax(axis=1)))


def test_regression_with_its_noise_scale(run):
    svmutil = pytest.importorskip("libsvm.svmutil")
    run("train -s 3 -b 1 real ours")
    libsvm_train("-s 3 -b 1", "real")
    sigma = svmutil.svm_load_model("ours").get_svr_probability()
    assert sigma == pytest.approx(float(header("theirs")["probA"][0]), rel=0.2)  # the folds differ
    values, (_, error, correlation), _ = libsvm_predict("real", "ours")
    assert run("predict -b 1 real ours out").splitlines()[1:] == [
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={sigma:g}",
        f"Mean squared error = {error:g} (regression)",
        f"Squared correlation coefficient = {correlation:g} (regression)",
    ]
    assert_allclose(np.loadtxt("out"), values, atol=1e-12)


def test_one_class_probabilities(run):
    write("many", sample(SVR, rows=100, features=2)[0].round(3), np.ones(100))
    run("train -s 2 -b 1 -e 1e-6 many ours")
    libsvm_train("-s 2 -b 1 -e 1e-6", "many")
    for name in ("ours", "theirs"):
        values = np.ravel(libsvm_predict("many", name)[2])
        assert_allclose(np.double(header(name)["prob_density_marks"]), density_marks(values), atol=1e-9)
    run("predict -b 1 two ours out")
    labels, _, chances = libsvm_predict("two", "ours", "-b 1")
    assert Path("out").read_text().startswith("label normal outlier\n")
    assert_allclose(np.loadtxt("out", skiprows=1), np.column_stack([labels, chances]))


def test_a_precomputed_kernel_goes_by_serial_numbers(run):
    X, y = sample(SVC, rows=60, classes=3)
    table = np.column_stack([np.arange(1, 61), X @ X.T])
    subset = np.random.default_rng(0).permutation(60)[:40]
    write("subset", table[subset], y[subset], zero_based=True)
    write("all", table, y, zero_based=True)
    run("train -t 4 subset ours")
    run("predict all ours out")
    assert_array_equal(np.loadtxt("out"), SVC(kernel="linear").fit(X[subset], y[subset]).predict(X))
    assert_array_equal(np.loadtxt("out"), libsvm_predict("all", "ours")[0])
    write("rows", X[subset], y[subset])
    assert run("train -t 4 -v 3 subset") == run("train -t 0 -v 3 rows")
    assert run("tune -t 4 --log2c -3,1,2 --threads 1 subset") == run("tune -t 0 --log2c -3,1,2 --threads 1 rows")
    assert "kernel values in each row" in run("predict rows ours out", 1)


def test_cross_validation_prints_libsvms_lines_and_writes_nothing(run):
    svmutil = pytest.importorskip("libsvm.svmutil")
    # With a fold for each row, the shuffle does not matter.
    Path("few").write_text("".join(Path("three").read_text().splitlines(keepends=True)[:20]))
    accuracy = svmutil.svm_train(*svmutil.svm_read_problem("few"), "-q -v 20")
    error = svmutil.svm_train(*svmutil.svm_read_problem("few"), "-q -v 20 -s 3 -e 1e-7")
    assert run("train -q -v 50 few").endswith(f"\nCross Validation Accuracy = {accuracy:g}%\n")
    lines = [line.split(" = ") for line in run("train -v 20 -s 3 -e 1e-7 few").splitlines()]
    assert lines[0][0] == "Cross Validation Mean squared error"
    assert float(lines[0][1]) == pytest.approx(error, rel=1e-4)
    assert lines[1][0] == "Cross Validation Squared correlation coefficient"
    Path("lone").write_text("1 1:1\n2 1:-1\n2 1:-2\n2 1:-3\n")
    assert run("train -v 4 lone") == "Cross Validation Accuracy = 75%\n"
    assert not list(Path().glob("*.model"))


@pytest.mark.parametrize("saver", [fastsvm.save, fastsvm.save_libsvm])
@pytest.mark.parametrize("width", [3, 8])
def test_a_test_file_may_have_fewer_or_more_columns(width, saver, run):
    model = SVR().fit(*sample(SVR))
    saver(model, "ours")
    fastsvm.save_libsvm(model, "theirs")
    write("test", *sample(SVR, rows=20, features=width))
    run("predict test ours out")
    assert_allclose(np.loadtxt("out"), libsvm_predict("test", "theirs")[0], atol=1e-12)


def test_index_0_and_huge_indices_are_features(run):
    Path("odd").write_text("1 0:1 7:1\n-1 0:-1 7:1\n1 0:2 2000000000:1\n-2 0:-2\n")
    run("train -s 3 -g 0.3 odd ours")
    run("predict odd ours out")
    assert_allclose(np.loadtxt("out"), libsvm_predict("odd", "ours")[0], atol=1e-12)
    assert np.ptp(np.loadtxt("out")[:2]) > 1


def test_a_model_from_python_with_words_and_a_gamma_per_feature(run):
    X, y = sample(SVC)
    fastsvm.save(model := SVC(gamma=np.arange(5) / 9).fit(X, np.take(["no", "yes"], y)), "ours")
    write("test", np.column_stack([X, y]), y, zero_based=True)
    assert "--zero-based" in run("predict test ours out", 1)
    assert run("predict --zero-based test ours out", warning="they are ignored") == ""
    assert Path("out").read_text().split() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.gz", gzip.compress(ROWS.encode())),
        ("rows.bz2", bz2.compress(ROWS.encode())),
        ("rows.XZ", lzma.compress(ROWS.encode())),
        ("crlf", ROWS.replace("\n", " \r\n").encode()),
        ("cr", ROWS.replace("\n", "\r").encode()),
        ("bom", ROWS.rstrip().encode("utf-8-sig")),
        ("tabs", ROWS.replace(" ", "\t").encode()),
        ("comments", ("# größe\n\n" + ROWS.replace("\n", " # a, b:c\n  \n")).encode("latin-1")),
        ("queries", ROWS.replace("1 ", "1 qid:4 ").encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_same_rows_in_other_forms(name, content):
    Path(name).write_bytes(content)
    X, y = read_data(name)
    assert (X.toarray().tolist(), y.tolist()) == ([[0, 0.5, 0, -2], [0, 0, 0.001, 0], [0, 0, 0, 0]], [1, -1, -1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"age,pay,label\n39,7.5,1\n", "line 1: 'age,pay,label' looks like CSV.*Expected LIBSVM's format"),
        (b"1;0,5;2\n", "looks like CSV"),
        (b"1 0.5 2\n", "'0.5' is not index:value"),
        (b"# note\n\n1 1:1\n1 1:0,5\n", "line 4: the value in '1:0,5' is not a number"),
        (b"1 2:1 1:1\n", "index 1 follows index 2"),
        (b"1 -1:1\n", "'-1:1' is not index:value"),
        (b"1 99999999999:1\n", "an index from 0 to"),
        (b"yes 1:1\n", "the label 'yes'"),
        (b"1:0.5 2:1\n", "label is missing"),
        (b"1 1:1\n\n1\n2 1:nan\n", "line 4: a number is NaN"),
        (b"inf 1:1\n", "line 1: a number is NaN or infinite"),
        (ROWS.encode("utf-16"), "not UTF-8"),
        (gzip.compress(ROWS.encode(), mtime=0), "must end in .gz"),
        (b"# nothing\n", "no rows"),
        (b"1\n2\n", "only labels"),
        (b"1 1:1\n1 1:2\n", "needs two classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_named(content, cause, run):
    Path("bad").write_bytes(content)
    assert re.search(cause, run("train bad", 1))


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("train -c 0 two out", 2, "-c: must be a positive number"),
        ("train -s 5 two out", 2, "-s: must be 0, 1"),
        ("train -v 1 two out", 2, "at least 2"),
        ("train -w 2 two out", 2, "as in -w1 5"),
        ("train -h", 2, "--help"),
        ("train missing out", 1, "missing: No such file"),
        ("train cut.gz out", 1, "cut.gz is truncated"),
        ("train two nowhere/out", 1, "nowhere/out: No such file"),
        ("train two two", 1, "is an input"),
        ("train real out", 1, "For regression use -s 3"),
        ("train -s 1 -n 0.9 two out", 1, "infeasible"),
        ("train -t 4 two out", 1, "0:serial_number"),
        ("train -s 2 -b 1 -n 0.01 two out", 1, "on each side"),
        ("train --solver nothing two out", 1, "known solvers"),
        ("predict two two out", 1, "not a LIBSVM model"),
        ("predict -b 1 two model out", 1, "train with -b 1"),
        ("tune --log2c 5,1,1 two out", 2, "first,last,step"),
        ("tune -s 1 -n 0.9 --threads 1 two out", 1, "failed with: ValueError: The specified nu is infeasible"),
        ("tune --scoring nothing two out", 1, "scoring"),
        ("tune --method pattern --refine 1 two out", 1, "--refine"),
        ("tune --method auto -s 3 real out", 1, "Gaussian C-SVC"),
        ("compare --repeats 0 two", 2, "a positive integer"),
        ("compare --solver nothing two", 1, "known solvers"),
    ],
)
def test_a_failure_is_one_line_and_leaves_the_output(line, status, cause, run):
    run("train two model")
    Path("cut.gz").write_bytes(gzip.compress(Path("two").read_bytes())[:-20])
    Path("out").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in run(line, status)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_outputs_are_compressed_if_their_names_say_so(suffix, codec, run):
    for ending in ("txt", suffix):
        run(f"train two model.{ending}")
        run(f"predict two model.{ending} out.{ending}")
    for name in ("model", "out"):
        assert codec.decompress(Path(f"{name}.{suffix}").read_bytes()) == Path(f"{name}.txt").read_bytes()
        assert b".fastsvm-" not in Path(f"{name}.{suffix}").read_bytes()


def test_any_error_of_a_plugin_is_one_line(run, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    fastsvm.register_solver("faulty", lambda sub, tol: {}["step"])
    assert "KeyError: 'step'" in run("train --solver faulty two out", 1)
    assert not Path("out").exists()


def test_a_chart_is_checked_before_the_fits(run, monkeypatch):
    Path("two.svg").write_bytes(Path("two").read_bytes())
    assert "is an input" in run("compare --plot two.svg two.svg", 1)
    monkeypatch.delitem(sys.modules, "fastsvm.search.pyplot", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert "fastsvm[plot]" in run("compare --solver nothing --plot chart.svg two", 1)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev")
def test_a_model_may_come_through_a_pipe(run):
    run("train two")
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(Path("two.model").read_bytes())
    with open(reading, "rb"):
        assert run(f"predict two /dev/fd/{reading} out") == run("predict two two.model out")


def test_weights_without_effect_get_a_warning(run):
    run("train -w5 2 two ours", warning="no row has the label 5")
    run("train -s 1 -w1 2 two ours", warning="C-SVC (-s 0) only")


def test_progress_goes_to_standard_error(capsys):
    for line, title in [("train -q --progress two", "SVC"), ("train --progress -v 3 two", "Cross-validation")]:
        assert main(line.split()) == 0
        assert title in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="needs /dev")
def test_devices_as_input_and_output(run):
    run("train two")
    score = run("predict two two.model out")
    assert run("predict two two.model /dev/null") == score
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        command = [sys.executable, "-m", "fastsvm", "predict", "/dev/stdin", "two.model", "/dev/stdout"]
        subprocess.run(command, input=Path("two").read_bytes(), stdout=log, check=True)
    assert Path("log").read_text() == f"earlier\n{Path('out').read_text()}{score}"


@pytest.mark.parametrize(
    ("kind", "search"),
    [(0, "--log2c -2,2,2 --log2g -1,-3,-2 --refine 1"), (0, "--method pattern"), (1, "--method pattern")],
)
def test_tune_prints_the_options_that_train_its_model(kind, search, run):
    best, score = run(f"tune -s {kind} {search} -v 3 -e 1e-6 --threads 1 two tuned").splitlines()
    options = best.replace("Best parameters:", f"-s {kind}")
    run(f"train {options} -e 1e-6 two ours")
    assert_allclose(np.double(header("tuned")["rho"]), np.double(header("ours")["rho"]), atol=1e-5)
    accuracy = float(run(f"train {options} -e 1e-6 -v 3 two").split()[-1].rstrip("%"))
    assert float(score.removeprefix("Cross Validation accuracy = ")) == pytest.approx(accuracy / 100, abs=1e-5)
    assert accuracy >= float(run(f"train -s {kind} -v 3 two").split()[-1].rstrip("%"))


@pytest.mark.parametrize(("method", "name"), [("widths", "two"), ("widths -s 3", "real"), ("auto", "two")])
def test_tune_writes_our_own_format_where_libsvms_falls_short(method, name, run):
    run(f"tune --method {method} -v 2 --threads 1 {name} tuned")
    run(f"predict {name} tuned out")
    assert_allclose(np.loadtxt("out"), fastsvm.load("tuned").predict(read_data(name)[0][:, 1:].toarray()))


def test_tune_says_when_its_model_counts_from_0(run):
    write("zero", *sample(SVC, rows=60), zero_based=True)
    run("tune --method widths -v 2 --threads 1 zero tuned", warning="predict with --zero-based")
    assert "Accuracy" in run("predict --zero-based zero tuned out")


def test_compare_prints_a_row_for_each_setting(run):
    out = run("compare --solver smo,npa --working-set-size 8,auto --squared-hinge -c 2 --plot chart.svg two")
    rows = [line.split() for line in out.splitlines()[1:]]
    assert [(row[0], row[1], row[3]) for row in rows] == [
        (solver, size, "converged") for solver in ("smo", "npa") for size in ("8", "auto")
    ]
    assert "<svg" in Path("chart.svg").read_text()


@pytest.mark.filterwarnings("ignore")
def test_tune_keeps_the_old_model_if_no_candidate_has_a_score(run):
    Path("out").write_text("old")
    assert "No candidate has a score (f1)" in run("tune --log2c 0,0,1 --log2g 0,0,1 --scoring f1 three out", 1)
    assert Path("out").read_text() == "old"


def test_tune_by_a_score_of_probabilities(run):
    assert -1.2 < float(run("tune --log2c 0,0,1 --log2g -2,-2,1 --scoring neg_log_loss three out").split()[-1]) < 0
    assert "probA" not in Path("out").read_text()
