"""A model that is wrong gets one message at its line, whatever its C++ does."""

import pytest
from support.commands import check, run, write_model
from support.paths import MESHC, TWO_LAYER
from support.reports import assert_at, check_entries, notes, refusal, sole

PRELUDE = """\
#include <meshc/meshc.h>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
using namespace meshc;
MESHC_MODEL(faults, Model& m) {
  const Dim a = m.dim("a", 4), b = m.dim("b", 6), layers = m.dim("layers", 2);
  const int fault = m.setting("fault", -1);
  Tensor x = m.input("x", {a, b}), ids = m.input("ids", {a}, b), kept;
"""

# A statement, and part of the message that it gets at its own line.
MISUSES = {
    'x + constant(1, {{"b", 5}});': "b has size 6 in Shape[a=4, b=6] but 5 in Shape[b=5]",
    'einsum(x, x, {{"a", 2}});': "a has size 4",
    "sum(x, layers);": "Shape[a=4, b=6] has no dimension layers",
    'rename(x, a, {"c", 5});': "Cannot reshape Tensor x to shape Shape[c=5, b=6] - sizes differ.",
    "rename(x, a, b);": "repeated dimensions",
    "broadcast(x, {a});": "cannot broadcast",
    "concat({x, sum(x, b)}, a);": "cannot concat",
    "slice(x, a, 3, 2);": "cannot take 2 entries from position 3 of a",
    "pad(x, a, -1, 0);": "cannot pad by -1",
    "x + ids;": "mixes f32 and i32",
    "ids * 0.5;": "i32 cannot hold the number",
    "exp(ids);": "exp needs f32",
    "gather(x, x, b);": "ids must be i32",
    "one_hot(ids, a);": "the ids have the dimension a",
    "dropout(x, 1.5);": "below 1",
    "attention(x, x, x, a, layers, b);": "has no dimension layers",
    "tanh(Tensor());": "never given a value",
    'm.dim("two words", 2);': "a layout cannot name the dimension 'two words'",
    'iota({"empty", 0});': "has size 0",
    'm.input("x", {a});': "already a model input named 'x'",
    'for (int i : {0, 1}) m.parameter("w", {a}, zeros());': "already a parameter named 'w'",
    "m.minimize(x);": "the loss must be a scalar",
    "for (int i : {0, 1}) m.minimize(sum(x));": "called twice",
    "m.layer_index();": "only inside",
    "m.stack(layers, x, [&](Tensor h) { return sum(h, b); });": "must return the shape",
    "m.stack(layers, x, [&](Tensor h) { return kept = -h; }), exp(kept);": "used after it",
    'm.limit_values(x, 1, 0, "scale it");': "a finite range",
    'm.limit_values(x + 1, 0, 1, "scale it");': "takes an input",
    "m.pad_rows(x, 0);": "that has the dimension batch",
    'm.pad_rows(m.input("t", {{"batch", 2}, a}, b), 6);': "'t' cannot hold 6",
    'm.from_events(m.input("t", {{"batch", 2}, a}, b), m.input("n", {{"batch", 2}, a}, b));': (
        "declare it with m.labels"
    ),
    'm.from_events(m.input("t", {{"batch", 2}, a}, b), m.labels("n", {{"batch", 2}, b}, b));': (
        "give both the same"
    ),
    'm.from_documents(m.input("t", {{"batch", 2}, a}, b), m.labels("n", {{"batch", 2}, a}, b));': (
        "must repeat 't'"
    ),
    'm.layout("a=rows");': "expected ':'",
    'require(a.size == 5, "a must be 5");': "a must be 5",
    '{ Shape s; for (char c : std::string("abcdefghijklm")) s.push_back({{c}, 1}); '
    "constant(0, s); }": "13 dimensions; the limit is 12",
    'constant(0, {{"p", 1 << 30}, {"q", 1 << 30}, {"r", 2}});': "the limit is 2^62 bytes",
}

# A statement that leaves the model, with the code and part of the message that it gets.
ESCAPES = {
    'throw std::runtime_error("no such file");': ("model-error", "exception: no such file"),
    "throw 7;": ("model-error", "not a std::exception"),
    "return;": ("model-error", "has no loss"),
    # AddressSanitizer would report a SIGSEGV as its own finding.
    "std::raise(SIGILL);": ("model-crash", "Illegal instruction"),
    "std::abort();": ("model-crash", "Aborted"),
    "std::exit(0);": ("model-crash", "exited with status 0"),
}
PRINTS = 'std::puts("chatter");'
STATEMENTS = [*MISUSES, *ESCAPES, PRINTS]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model_faults") / "faults.cc"
    lines = [f"  if (fault == {i}) {statement}\n" for i, statement in enumerate(STATEMENTS)]
    path.write_text(PRELUDE + "".join(lines) + "  m.minimize(mean(x));\n}\n")
    return path


@pytest.fixture(scope="module")
def reports(model):
    entries = {statement: {"set": f"fault={i}"} for i, statement in enumerate(STATEMENTS)}
    return check_entries(model, entries)


@pytest.mark.parametrize("statement", MISUSES)
def test_a_misused_op(model, reports, statement):
    error = sole(reports[statement], "model-error")
    assert MISUSES[statement] in error["message"]
    assert_at(error, model, f") {statement}")


@pytest.mark.parametrize("statement", ESCAPES)
def test_a_model_that_does_not_finish(model, reports, statement):
    code, reason = ESCAPES[statement]
    error = sole(reports[statement], code)
    assert reason in error["message"]
    assert error["file"] == str(model)


def test_what_a_model_prints_stays_out_of_the_report(reports):
    assert reports[PRINTS]["ok"]


def test_a_model_that_does_not_compile(tmp_path):
    model = write_model(tmp_path / "typo.cc", "  m.minimize(constnat(0));")
    error = refusal("compile-error", model)
    assert "constnat" in error["message"]
    assert_at(error, model, "constnat")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "defines no model"),
        ("MESHC_MODEL(one, meshc::Model&) {}\nMESHC_MODEL(two, meshc::Model&) {}", "several"),
        ("void helper();\nMESHC_MODEL(one, meshc::Model&) { helper(); }", "helper"),
    ],
)
def test_a_file_that_is_not_one_model(tmp_path, text, reason):
    model = tmp_path / "model.cc"
    model.write_text(f"#include <meshc/meshc.h>\n{text}\n" if text else "")
    assert reason in refusal("model-error", model)["message"]


def test_a_model_that_does_not_exist():
    assert "did you mean 'gpt2'?" in notes(refusal("file", "gtp2"))


def test_a_file_saved_on_windows_under_an_awkward_name(tmp_path):
    model = tmp_path / "my $(model) 'v2'.cpp"
    model.write_bytes(("\ufeff" + TWO_LAYER.read_text().replace("\n", "\r\n")).encode())
    assert check(model)["parameters"] == 2 * 32 * 128 + 128


def test_a_model_includes_nothing_of_llvm():
    include = MESHC.resolve().parent.parent / "include"
    headers = run("g++", "-std=c++20", "-M", "-I", include, TWO_LAYER)
    assert "meshc/tensor.h" in headers.stdout
    assert "/llvm" not in headers.stdout
    assert "/mlir" not in headers.stdout


def test_a_model_in_utf_16_is_named_as_such(tmp_path):
    (tmp_path / "model.cc").write_text("#include <meshc/meshc.h>\n", encoding="utf-16")
    assert "UTF-16" in refusal("file", tmp_path / "model.cc")["message"]
