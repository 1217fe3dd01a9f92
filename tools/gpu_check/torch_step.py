"""Trains under torch.compile in bf16, and records its steps as an executable does."""

import argparse
import itertools
import json
from pathlib import Path

import torch
from training_speed.peers.inputs import random_batches
from training_speed.peers.torch_models import MODELS
from training_speed.workloads import Workload

from gpu_check.speed import PROFILED_STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", type=Workload.from_json, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--metrics", type=Path, required=True)
    parser.add_argument("--trace", required=True, help="of a few steps after the timed ones")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_default_device("cuda")
    model = MODELS[args.workload.model](args.workload.sizes)
    compiled = torch.compile(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0, fused=True)
    batches = [
        [torch.tensor(ids) for ids in batch]
        for batch in itertools.islice(random_batches(args.workload), args.steps)
    ]

    def step(*batch: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            loss = compiled(*batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    # Events time the steps, so the host never waits and can run ahead of the GPU.
    events = [torch.cuda.Event(enable_timing=True) for _ in range(args.steps + 1)]
    losses = []
    events[0].record()
    for batch, end in zip(batches, events[1:], strict=True):
        losses.append(step(*batch))
        end.record()
    torch.cuda.synchronize()

    with args.metrics.open("w") as metrics:
        for loss, (start, end) in zip(losses, itertools.pairwise(events), strict=True):
            record = {"loss": loss.item(), "step_seconds": start.elapsed_time(end) / 1000}
            print(json.dumps(record), file=metrics)

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for batch in batches[:PROFILED_STEPS]:
            step(*batch)
        torch.cuda.synchronize()
    profile.export_chrome_trace(args.trace)


if __name__ == "__main__":
    main()
