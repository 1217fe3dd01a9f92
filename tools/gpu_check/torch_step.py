"""Trains GPT-2 under torch.compile in bf16, and records its steps as an executable does."""

import argparse
import itertools
import json
from pathlib import Path

import torch
from training_speed.peers.torch_models import GPT2
from training_speed.workloads import Sizes

from gpu_check.speed import PROFILED_STEPS, SIZES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--metrics", type=Path, required=True)
    parser.add_argument("--trace", required=True, help="of a few steps after the timed ones")
    args = parser.parse_args()

    torch.manual_seed(0)
    model = GPT2(Sizes(**SIZES)).cuda()
    compiled = torch.compile(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, weight_decay=0, fused=True)
    shape = (args.steps, 2, SIZES["batch"], SIZES["length"])
    batches = torch.randint(SIZES["vocab"], shape, device="cuda")

    def step(ids: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            loss = compiled(ids, labels)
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
