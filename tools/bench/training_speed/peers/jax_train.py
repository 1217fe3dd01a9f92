"""Trains in JAX on one device a core. Its arguments are data or tensor, and the workload's JSON."""

import sys
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from training_speed.peers.inputs import random_batches
from training_speed.peers.jax_layers import Declaration, Layers
from training_speed.peers.jax_models import MODELS
from training_speed.peers.serving import serve
from training_speed.processes import CORES
from training_speed.workloads import Workload

OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3, weight_decay=0))


def split_along(axis: int | None) -> NamedSharding:
    spec = [] if axis is None else [*[None] * axis, "cores"]
    return NamedSharding(Mesh(jax.devices(), ("cores",)), PartitionSpec(*spec))


def initial_state(workload: Workload, splits_tensors: bool) -> Any:
    """The parameters, the optimizer's state and dropout's key."""
    random = np.random.default_rng(0)

    def initialize(declared: Declaration) -> Array:
        noise = random.standard_normal(declared.shape, np.float32)
        axis = declared.split if splits_tensors else None
        divides = axis is not None and declared.shape[axis] % CORES == 0
        value = declared.mean + declared.deviation * noise
        return jax.device_put(value, split_along(axis if divides else None))

    layers = Layers(workload, jax.random.key(0))
    example = next(random_batches(workload))
    jax.eval_shape(lambda batch: MODELS[workload.model](layers, *batch), example)
    parameters = [initialize(declared) for declared in layers.declarations]

    def on_mesh(x: Array) -> Array:
        return x if x.ndim else jax.device_put(x, split_along(None))

    return jax.tree.map(on_mesh, (parameters, OPTIMIZER.init(parameters), jax.random.key(0)))


def main() -> None:
    way, workload = sys.argv[1], Workload.from_json(sys.argv[2])
    jax.config.update("jax_num_cpu_devices", CORES)

    def loss_of(parameters: list[Array], key: Array, batch: list[Array]) -> Array:
        return MODELS[workload.model](Layers(workload, key, parameters), *batch)

    def update(state: Any, batch: list[Array]) -> tuple[Any, Array]:
        parameters, moments, key = state
        key, next_key = jax.random.split(key)
        loss, gradients = jax.value_and_grad(loss_of)(parameters, key, batch)
        changes, moments = OPTIMIZER.update(gradients, moments, parameters)
        return (optax.apply_updates(parameters, changes), moments, next_key), loss

    state = initial_state(workload, splits_tensors=way == "tensor")
    # The state leaves as it came, so that its buffers are reused and the step compiles once.
    shardings = jax.tree.map(lambda x: x.sharding, state)
    compiled = jax.jit(update, donate_argnums=0, out_shardings=(shardings, None))

    def step(batch: list[Array]) -> float:
        nonlocal state
        state, loss = jax.block_until_ready(compiled(state, batch))
        return float(loss)

    rows = split_along(0 if way == "data" else None)
    batches = (jax.device_put(batch, rows) for batch in random_batches(workload))
    serve(f"JAX {jax.__version__}", sum(p.size for p in state[0]), batches, step)


if __name__ == "__main__":
    main()
