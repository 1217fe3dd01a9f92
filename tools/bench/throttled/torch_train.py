"""Trains GPT-2 on two ranks of PyTorch, and talks as training_speed/peers/serving.py describes.

Its arguments are ddp, fsdp or tensor, the workload's JSON, and a file for the rendezvous.
"""

import os
import sys
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from training_speed.peers.inputs import random_batches
from training_speed.peers.serving import serve
from training_speed.peers.torch_models import GPT2, CausalBlock
from training_speed.workloads import Workload

RANKS = 2


def parallelize(way: str, model: nn.Module) -> nn.Module:
    blocks = [module for module in model.modules() if isinstance(module, CausalBlock)]
    if way == "ddp":
        # The default bucket would hold nearly the whole model, and so leave nothing to overlap.
        mebibytes = sum(p.nbytes for p in blocks[0].parameters()) / 2**20
        return nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, bucket_cap_mb=mebibytes
        )
    mesh = init_device_mesh("cpu", (RANKS,))
    if way == "fsdp":
        for module in (*blocks, model):
            fully_shard(module, mesh=mesh)
        return model
    for block in blocks:
        # Each rank reads its own rows of qkv as the queries, keys and values of its heads.
        plan = {name: ColwiseParallel() for name in ("attend.1.qkv", "mlp.1.0")}
        plan |= {name: RowwiseParallel() for name in ("attend.1.out", "mlp.1.2")}
        parallelize_module(block, mesh, plan)
    return model


def clip_gradients(groups: list[list[Tensor]]) -> None:
    norms = [nn.utils.get_total_norm([p.grad for p in group], foreach=True) for group in groups]
    total = torch.stack([n.full_tensor() if isinstance(n, DTensor) else n for n in norms]).norm()
    for group in groups:
        nn.utils.clip_grads_with_norm_(group, 1.0, total, foreach=True)


def main() -> None:
    way, workload = sys.argv[1], Workload.from_json(sys.argv[2])
    rank = int(os.environ["RANK"])
    store = distributed.FileStore(sys.argv[3], RANKS)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=RANKS, timeout=timedelta(minutes=2)
    )
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    model = parallelize(way, GPT2(workload.sizes))
    parameters = list(model.parameters())
    # One call cannot take both sharded tensors and plain ones.
    kinds = (
        [p for p in parameters if isinstance(p, DTensor) == sharded] for sharded in (False, True)
    )
    groups = [group for group in kinds if group]
    optimizer = torch.optim.AdamW(
        [{"params": group} for group in groups], lr=1e-3, weight_decay=0, fused=True
    )

    def step(batch: list[Tensor]) -> float:
        loss = model(*batch)
        loss.backward()
        clip_gradients(groups)
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    def own_rows(ids: Tensor) -> Tensor:
        return ids if way == "tensor" else ids.chunk(RANKS)[rank].contiguous()

    batches = (
        [own_rows(torch.from_numpy(ids)) for ids in batch] for batch in random_batches(workload)
    )
    serve(f"PyTorch {torch.__version__}", sum(p.numel() for p in parameters), batches, step)


if __name__ == "__main__":
    main()
