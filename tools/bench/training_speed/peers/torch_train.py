"""Trains in PyTorch. Its arguments are eager, compile or ddp, and the workload's JSON."""

import os
import sys
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn

from training_speed.peers.inputs import random_batches
from training_speed.peers.serving import serve
from training_speed.peers.torch_models import MODELS
from training_speed.workloads import Workload


def main() -> None:
    way, workload = sys.argv[1], Workload.from_json(sys.argv[2])
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if workload.sizes.batch % ranks != 0:
        sys.exit(f"error: {ranks} ranks do not divide a batch of {workload.sizes.batch}")
    # Denormal numbers would slow it down, and XLA flushes them too.
    torch.set_flush_denormal(True)
    torch.manual_seed(rank)

    model = MODELS[workload.model](workload.sizes)
    parameters = list(model.parameters())
    if way == "compile":
        # It leaves nn.LSTM to oneDNN, and compiles what lies on either side.
        model = torch.compile(model, fullgraph=workload.model != "lstm", dynamic=False)
    elif way == "ddp":
        store = distributed.FileStore(os.environ["RENDEZVOUS_FILE"], ranks)
        distributed.init_process_group(
            "gloo", store=store, rank=rank, world_size=ranks, timeout=timedelta(minutes=2)
        )
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(parameters, lr=1e-3, weight_decay=0, fused=True)

    def step(batch: list[Tensor]) -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=workload.precision == "bf16"):
            loss = model(*batch)
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    batches = (
        [torch.from_numpy(ids).chunk(ranks)[rank].contiguous() for ids in batch]
        for batch in random_batches(workload)
    )
    serve(f"PyTorch {torch.__version__}", sum(p.numel() for p in parameters), batches, step)


if __name__ == "__main__":
    main()
