"""A Hugging Face folder of any family that `llama` serves trains as it does in transformers."""

import json

import numpy as np
import pytest
from support.cases import Case, widened
from support.commands import build, check, meshc, run
from support.compare import assert_scalars_close
from support.cuda import build_emulated, needs_nvcc
from support.training import train, write_tensors

SIZES = "--set", "batch=8,length=16"
SPLIT = "--mesh batch:2,model:2"
STRATEGIES = {
    "llama": f"{SPLIT} --zero 3",
    "mistral": "--mesh x:2,y:2 --layout length:x,heads:y,d_ff:y",
    "qwen2": f"{SPLIT} --microbatches 2 --zero 1",
    "qwen3": f"{SPLIT} --recompute full",
    "gemma3": "--mesh s:2,x:2 --layout layers:s,heads:x,residual_length:x --microbatches 4",
    "mixtral": SPLIT,
    "qwen3-moe": "--mesh batch:2 --zero 2 --recompute selective",
}
MATRIX = [(name, flags) for name in STRATEGIES for flags in ("", SPLIT)]


def family(name):
    return Case(f"families/{name}")


@pytest.mark.parametrize(("name", "flags"), widened(list(STRATEGIES.items()), MATRIX))
def test_matches_transformers(name, flags, tmp_path):
    case = family(name)
    executable = build(case.folder, tmp_path / "train", *SIZES, *flags.split())
    saved = case.train_and_compare(executable, "adamw").saved
    given, kept = (json.loads((f / "config.json").read_text()) for f in (case.folder, saved))
    del given["dtype"]
    assert {key: kept.get(key) for key in given} == given
    run(executable, "--init", saved, "--steps", 0)


@needs_nvcc
@pytest.mark.parametrize("name", widened(["gemma3", "mixtral"], list(STRATEGIES)))
def test_on_emulated_gpus(name, tmp_path):
    case = family(name)
    case.train_and_compare(build_emulated(case.folder, tmp_path / "train", *SIZES), "adamw")


def test_experts_work_and_travel_by_the_tokens_routed():
    def report(experts, width):
        sizes = f"family=mixtral,layers=1,experts={experts},d_ff={width},length=256"
        return check(
            "llama", "--set", sizes, "--mesh", "batch:4", "--target", "cuda", "--hardware", "h100"
        )

    few, many, wide = report(4, 8192), report(32, 8192), report(4, 16384)
    flops = [each["estimate"]["mfu"] * each["estimate"]["step_seconds"] for each in (few, many)]
    assert flops[1] == pytest.approx(flops[0], rel=0.01)
    assert wide["collectives"] == few["collectives"]


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("llama", {"model_type": "falcon"}, '"falcon"'),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("gemma3", {"attn_logit_softcapping": 50}, "attn_logit_softcapping"),
        ("gemma3", {"layer_types": ["chunked_attention"] * 2}, "chunked_attention"),
        ("mistral", {"layer_types": ["chunked_attention"] * 2}, "chunked_attention"),
        ("mixtral", {"output_router_logits": True}, "output_router_logits"),
        ("qwen3-moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
    ],
)
def test_other_mathematics_is_refused_by_name(name, change, named, tmp_path):
    config = json.loads((family(name).folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    assert named in meshc("check", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("name", "flags"), [("gpt2", SPLIT), ("families/mistral", "--mesh x:2 --layout length:x")]
)
def test_packed_documents_give_the_results_of_each_alone(name, flags, tmp_path):
    case = Case(name)
    packing = json.loads((case.folder / "packing.json").read_text())
    packing["position_ids"] = [range(len(ids)) for ids in packing["input_ids"]]
    rows = {
        column: np.concatenate(packing[column]).reshape(8, 16).astype(np.int32)
        for column in ("input_ids", "labels", "position_ids")
    }
    data = write_tensors(tmp_path / "rows.safetensors", rows)
    executable = build(case.folder, tmp_path / "train", *SIZES, "--pack", *flags.split())
    training = train(executable, "--init", case.folder, "--data", data, "--steps", 1)
    assert_scalars_close(training.losses + training.norms, [packing["loss"], packing["grad_norm"]])
