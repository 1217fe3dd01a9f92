"""Each limit holds its last value, and refuses the next with a message that states it."""

import pytest
from support.commands import check, meshc, write_model
from support.reports import SMALL_GPT2, notes, refusal

MIB = 2**20


def ones(count: int) -> str:
    return ",".join(f"d{i}:1" for i in range(count))


def test_devices():
    model = *SMALL_GPT2, "--set", f"batch={MIB}"
    assert check(*model, "--devices", MIB)["mesh"] == {"batch": MIB}
    assert "2^20" in refusal("device-count", *model, "--devices", MIB + 1)["message"]
    assert "2^20" in refusal("device-count", *model, "--devices", 2**63 - 1)["message"]
    assert "2^20" in refusal("syntax", *model, "--mesh", f"batch:{MIB},model:2")["message"]


def test_mesh_dimensions():
    assert len(check(*SMALL_GPT2, "--mesh", ones(8))["mesh"]) == 8
    assert "the limit is 8" in refusal("syntax", *SMALL_GPT2, "--mesh", ones(9))["message"]


def test_mesh_dimensions_in_a_rule():
    def layout(count):
        rule = "batch:" + "+".join(f"d{i}" for i in range(count))
        return *SMALL_GPT2, "--mesh", ones(8), "--layout", rule

    assert check(*layout(8))["ok"]
    assert "the limit is 8" in refusal("syntax", *layout(9))["message"]


def test_rules():
    def layout(count):
        return *SMALL_GPT2, "--mesh", "m:2", "--layout", ",".join(f"d{i}:m" for i in range(count))

    assert check(*layout(1024))["ok"]
    assert "the limit is 1024" in refusal("syntax", *layout(1025))["message"]


def test_tensor_dimensions():
    meshc("layout", "--shape", ones(12))
    assert "the limit is 12" in meshc("layout", "--shape", ones(13), status=1).stderr


def test_bytes_in_a_tensor():
    assert "2^62" in meshc("layout", "--shape", f"a:{2**32},b:{2**32}", status=1).stderr
    sizes = f"batch={2**30},length={2**30}"
    assert "2^62" in refusal("model-error", *SMALL_GPT2, "--set", sizes)["message"]


def test_bytes_on_a_device():
    sizes = f"batch={2**30},length=1024,layers=4096,d_model=1024"
    assert "2^62" in refusal("cannot-compile", *SMALL_GPT2, "--set", sizes)["message"]


def test_layers():
    assert check(*SMALL_GPT2, "--set", "layers=4096")["ok"]
    error = refusal("model-error", *SMALL_GPT2, "--set", "layers=4097")
    assert "the limit is 4096" in error["message"]


def test_the_length_of_an_excerpt(tmp_path):
    def excerpt(length):
        line = 'm.minimize(sum(m.parameter("w", {m.dim("a", 3)}, ones()))); //'.ljust(length, "x")
        model = write_model(tmp_path / "long.cc", line)
        return refusal("not-divisible", model, "--mesh", "m:2", "--layout", "a:m").get("excerpt")

    assert len(excerpt(1000)) == 1000
    assert not excerpt(1001)


def test_the_size_of_a_config(tmp_path):
    path = tmp_path / "config.json"
    path.write_text(('{"n_layer": 1, "x": [' + "{}," * (MIB // 2) + "0]}").ljust(16 * MIB))
    assert check("gpt2", "--config", path)["ok"]
    assert "16 MiB" in refusal("config", "gpt2", "--config", "/dev/zero")["message"]


def test_the_size_of_a_manifest(tmp_path):
    path = tmp_path / "layouts.toml"
    path.write_text('[[check]]\nmodel = "gpt2"\n'.ljust(16 * MIB + 1))
    assert "16 MiB" in refusal("manifest", path)["message"]


def test_the_nesting_of_a_config(tmp_path):
    path = tmp_path / "config.json"

    def nest(levels):
        path.write_text('{"n_layer": 1, "x": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}")
        return "gpt2", "--config", path

    assert check(*nest(64))["ok"]
    assert "64 levels" in refusal("config", *nest(65))["message"]
    assert "64 levels" in refusal("config", *nest(MIB))["message"]


@pytest.mark.parametrize(
    "line",
    [
        pytest.param("pad = " + "[" * 100_000 + "]" * 100_000, id="arrays"),
        pytest.param("set" + ".a" * 100_000 + " = 1", id="dotted key"),
        pytest.param("[a" + ".a" * 100_000 + "]", id="table"),
    ],
)
def test_the_nesting_of_a_manifest(tmp_path, line):
    path = tmp_path / "layouts.toml"
    path.write_text(f'[[check]]\nmodel = "gpt2"\n{line}\n')
    error = refusal("manifest", path)
    assert error["line"] == 3
    assert "64" in error["message"]


def test_a_line_of_many_decimals_passes_once_it_is_spread(tmp_path):
    path = tmp_path / "layouts.toml"
    text = '[[check]]\nmodel = "gpt2"\nset = [' + '"dropout=0.1", ' * 65 + "]\n"
    path.write_text(text)
    assert "several lines" in notes(refusal("manifest", path))
    path.write_text(text.replace(", ", ",\n"))
    meshc("check", path)
