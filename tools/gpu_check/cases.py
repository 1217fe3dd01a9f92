"""Every check, the most informative first. A new case is one more entry of CHECKS.

A Training has a name, a reference and flags for `meshc build`, from which its ranks and tolerance
follow. The reference is a Fixture of tests/fixtures, or a CpuRun, which `pack` records on one CPU
device. MESHC_GPU_CHECK=NAME makes tests/end_to_end/test_gpu_check.py run it in the emulator.
"""

from gpu_check.checks import Check, Decoding, Doctor, Sanitizer, Training
from gpu_check.references import CpuRun, Fixture
from gpu_check.speed import race

BF16, F16 = "--precision bf16", "--precision f16"

# PyTorch's results.
GPT2 = Fixture("gpt2", "gpt2", "batch=8,length=16")
GPT2_SGD = Fixture("gpt2", "gpt2", "batch=8,length=16", "sgd")
BERT = Fixture("bert", "bert", "batch=8,length=16,max_predictions=5", "lamb")
T5 = Fixture("t5", "t5", "batch=8,length=16,target_length=8", "adafactor")

# The fixtures' heads are too small for tensor cores, and they have no dropout. These sequences
# span several blocks of the attention kernels, and end inside one.
SMALL = "layers=2,d_model=128,length=168,batch=2"
DEPTH_32 = CpuRun("gpt2", f"{SMALL},vocab=256,heads=4")
DEPTH_64 = CpuRun("gpt2", f"{SMALL},vocab=256,heads=2,dropout=0")
DEPTH_128 = CpuRun("gpt2", f"{SMALL},vocab=256,heads=1")
DEPTH_80 = CpuRun("gpt2", f"{SMALL},vocab=256,heads=2,d_kv=80")
DEPTH_256 = CpuRun("gpt2", f"{SMALL},vocab=256,heads=1,d_kv=256")
# Enough layers for each to start within the one before.
DEEP = CpuRun("gpt2", f"{SMALL},layers=4,vocab=256,heads=2,dropout=0")
# Large enough for chunks of logits, and for sums in parts.
CHUNKED = CpuRun("gpt2", "layers=1,d_model=256,heads=4,vocab=8191,length=1030,batch=4")
# An odd vocabulary is padded for the head's products, as GPT-2's own is.
WIDE_BERT = CpuRun("bert", f"{SMALL},vocab=251,heads=2")
WIDE_T5 = CpuRun(
    "t5", f"{SMALL},vocab=256,heads=2,d_ff=256,target_length=72,feed_forward=gated-gelu"
)
WIDE_LLAMA = CpuRun("llama", f"{SMALL},vocab=256,query_heads=2,heads=1,d_ff=256")
# Each token picks all three experts, so that no rounding can change its picks.
MIXTRAL = CpuRun(
    "llama",
    f"{SMALL},vocab=256,query_heads=2,heads=1,d_ff=160,family=mixtral,window=40,experts=3,"
    "experts_per_token=3",
)
EXPERTS = CpuRun("gpt2", "layers=2,d_model=16,heads=2,vocab=32,length=12,batch=8,experts=4")
QUICKSTART = CpuRun(
    "gpt2",
    "layers=2,d_model=128,heads=4,vocab=256,length=64,batch=16",
    training="--data text.txt --lr 2e-3",
    steps=300,
)

SEQUENCE = "--mesh model:2 --layout heads:model,d_ff:model,vocab:model,residual_length:model"

CHECKS: list[Check] = [
    Training("reference-adamw", GPT2),
    Training("shakespeare", QUICKSTART),
    Training("attention-depth-64", DEPTH_64, BF16),
    Doctor("collectives", GPT2.program.plus("--mesh batch:2")),
    *race("gpt2"),
    Training("attention-own", DEPTH_64, BF16, run_flags="--attention own"),
    Training("deep-bf16", DEEP, BF16),
    Training("bert", BERT),
    Training("t5", T5),
    Training("llama", Fixture("llama", "llama", "batch=8")),
    Decoding("generate", GPT2, beams=1),
    Decoding("beams", T5, 3, "--set target_length=16 --mesh model:2"),
    Training("two-ranks-batch", GPT2, "--mesh batch:2"),
    Training("two-ranks-model", GPT2, "--mesh model:2"),
    Training("zero-3", GPT2, "--mesh batch:2 --zero 3"),
    Training("pipeline", GPT2, "--mesh stage:2 --layout layers:stage --microbatches 4"),
    Training("experts", EXPERTS, "--mesh batch:2"),
    Training("context", GPT2, "--mesh ctx:2 --layout length:ctx"),
    Training("checkpoint", GPT2, "--mesh batch:2 --zero 3", resume_after=3),
    Training("chunked-logits", CHUNKED),
    Training("bert-bf16", WIDE_BERT, BF16),
    Training("t5-bf16", WIDE_T5, BF16),
    Training("llama-bf16", WIDE_LLAMA, BF16),
    Training("windows-and-routing", MIXTRAL),
    Training("windows-and-routing-bf16", MIXTRAL, BF16),
    *race("llama", "llama"),
    *race("bert"),
    *race("t5"),
    Training("shakespeare-mesh", QUICKSTART, "--mesh batch:2,model:2", steps=10),
    Training("sequence-bf16", GPT2, f"{SEQUENCE} {BF16} --reduce-precision bf16"),
    Sanitizer("memcheck", DEPTH_64.program.plus(BF16)),
    Training("reference-no-graphs", GPT2, run_flags="--no-graphs"),
    Training("reference-sgd", GPT2_SGD),
    Training("reference-bf16", GPT2, BF16),
    Training("reference-f16", GPT2, F16),
    Training("dropout", DEPTH_32),
    Training("attention-depth-32", DEPTH_32, F16),
    Training("attention-depth-128", DEPTH_128, BF16),
    Training("attention-depth-80", DEPTH_80, BF16),
    Training("attention-depth-256", DEPTH_256, BF16),
    Sanitizer("racecheck", DEPTH_64.program.plus(BF16)),
    Sanitizer("synccheck", DEPTH_64.program.plus(BF16)),
]
