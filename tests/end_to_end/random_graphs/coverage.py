"""What a set of random models must exercise, and a small set that does."""

import re

from support.paths import ROOT

from end_to_end.random_graphs.mesh import Rows
from end_to_end.random_graphs.model import RandomModel
from end_to_end.random_graphs.recipes.windows import HALOS
from end_to_end.random_graphs.twin.optimizers import OPTIMIZERS


def public_ops() -> set[str]:
    """The functions that give tensors or report metrics. The optimizers call those of theirs."""
    headers = [*ROOT.glob("ir/include/meshc/*.h"), *ROOT.glob("models/include/meshc/*.h")]
    text = "".join(header.read_text() for header in headers if header.stem != "optimizers")
    return {
        *re.findall(r"^(?:inline )?(?:Tensor&?|TopK|Mixture) ([^\s(]+)\(", text, re.MULTILINE),
        *re.findall(r"^void (report_\w+)", text, re.MULTILINE),
    }


def wanted_features() -> set[str]:
    attention = [
        *("causal", "mask", "bias", "dropout", "scale", "a hidden row", "grouped keys"),
        *("another value depth", "split queries", "split keys", "split depth", "padded keys"),
        *("a ring", "a mirrored ring", "a halo"),
    ]
    stack = [
        *("a value swapped", "a value unchanged", "a value repeated", "a captured tensor"),
        *("a parameter returned", "a constant returned", "a captured tensor returned"),
        *("a value that reads only itself", "a value that is only reported"),
    ]
    return {
        *public_ops(),
        *OPTIMIZERS,
        *(f"attention with {option}" for option in attention),
        *(f"stack with {trait}" for trait in stack),
        *(f"stack that starts from a {source}" for source in ("parameter", "constant")),
        *(f"mesh of rank {rank}" for rank in range(4)),
        *(f"--zero {stage}" for stage in range(4)),
        *(f"--recompute {name}" for name in ("none", "selective", "full")),
        *(rows.value for rows in Rows),
        *("--microbatches", "--interleave", "--pad", "--eval-batch", "partial last batch"),
        *("pipeline", "several stacks", "stacks in and beside a pipeline", "layer_index"),
        *("packed_parameter", "parameter in a stack", "parameter without a gradient", "labels"),
        *("metric", "metric with a count", "function of totals", "mean within a mean", "predict"),
        *("batch-major flatten", "time-major flatten", "negation", "padded batch"),
        *("mesh dimension of size 1", "dimension on two axes", "long dimension"),
        "uneven stages",
        *(f"conv with {trait}" for trait in (*HALOS, "groups", "split taps")),
        *(f"{op} with a halo" for op in ("conv_transpose", "max_pool", "avg_pool")),
        *(f"{op} along a split dimension" for op in ("slice", "pad")),
        *("conv layer with groups", "conv_transpose layer"),
        *("state", "state in a stack", "state of the rows", "nonlinear custom gradient"),
        *("scan", "reverse scan", "scan in a stack", "scan in a scan", "stack in a scan"),
        *("scan with dropout", "scan with a recurrent product", "scan with a product of its input"),
    }


def covering_seeds(seeds: range) -> tuple[list[int], set[str]]:
    """Greedily, for the fewest statements. It also gives the features that no seed has."""
    drawn = {x.seed: (x.features(), x.source().count(";")) for x in map(RandomModel, seeds)}
    chosen, missing = [], wanted_features()
    while useful := [seed for seed, (features, _) in drawn.items() if features & missing]:
        chosen.append(max(useful, key=lambda s: len(drawn[s][0] & missing) / (100 + drawn[s][1])))
        missing -= drawn[chosen[-1]][0]
    return sorted(chosen), missing
