"""Who races whom in each section of the report, and how they take turns.

A peer starts once, warms up for two steps, and sleeps between its turns, so all peers must fit in
memory together. meshc's executable starts afresh for each turn, with one step to warm up.
"""

import platform
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from training_speed.contenders import PEERS, Compiler, Contender, Executable, Server, Tools
from training_speed.processes import CORES, Failure
from training_speed.results import MESHC, Race, Results, Timing
from training_speed.workloads import Workload

# A turn has about this much arithmetic, so that short steps are timed many times.
TURN_FLOPS = 150e9
MOST_STEPS_A_TURN = 20
PRODUCTS_A_TURN = 2
# Thread pools spin for a while before they sleep.
SETTLING_SECONDS = 0.1
SCALING_MESHES = {"gpt2-mini": "batch:2", "gpt2-124m": "model:2"}
BUILT_WORKLOAD = "gpt2-124m"


@dataclass(frozen=True)
class Plan:
    tools: Tools
    workloads: dict[str, Workload]
    peers: list[str]
    rounds: int
    product_size: int
    precision: str


def steps_a_turn(workload: Workload) -> int:
    return max(1, min(MOST_STEPS_A_TURN, round(TURN_FLOPS / workload.flops())))


def take_turns(title: str, contenders: dict[str, Contender], rounds: int) -> dict[str, Timing]:
    """One that fails sits out the rest, and its timing says why."""
    with ExitStack() as stack:
        for contender in contenders.values():
            stack.callback(contender.close)
        for turn in range(rounds + 1):
            for name, contender in contenders.items():
                if contender.timing.failure:
                    continue
                stage = f"round {turn} of {rounds}" if turn else "preparing"
                print(f"{title}, {stage}: {name}", file=sys.stderr)
                time.sleep(SETTLING_SECONDS)
                try:
                    contender.take_turn() if turn else contender.prepare()
                except (Failure, OSError) as error:
                    print(f"{name} failed: {error}", file=sys.stderr)
                    contender.timing.failure = str(error)
                    contender.close()
    return {name: contender.timing for name, contender in contenders.items()}


def race_peers(plan: Plan) -> Iterator[Race]:
    def product(library: str) -> Server:
        arguments = [library, str(plan.product_size), plan.precision]
        return Server(plan.tools, "product", arguments, PRODUCTS_A_TURN)

    # NumPy has no bf16.
    other_library = "NumPy" if plan.precision == "f32" else "JAX"
    # Sizes that meshc refuses end the run before it has taken any time.
    counts = [plan.tools.parameters(workload) for workload in plan.workloads.values()]
    for workload, parameters in zip(plan.workloads.values(), counts, strict=True):
        steps = steps_a_turn(workload)
        contenders: dict[str, Contender] = {
            f"{other_library}'s product": product(other_library),
            MESHC: Executable(plan.tools, workload, steps),
            "PyTorch's product": product("PyTorch"),
        }
        for title, module, way in map(PEERS.__getitem__, plan.peers):
            arguments, ranks = [way, workload.to_json()], CORES if way == "ddp" else 1
            contenders[title] = Server(plan.tools, module, arguments, steps, parameters, ranks)
        timings = take_turns(workload.title, contenders, plan.rounds)
        products = {name: timings.pop(name) for name in contenders if name.endswith("product")}
        yield Race(workload.title, workload.settings(), workload.flops(), timings, products)


def race_meshes(plan: Plan) -> Iterator[Race]:
    for name, mesh in SCALING_MESHES.items():
        if workload := plan.workloads.get(name):
            job = plan.tools, workload, steps_a_turn(workload)
            contenders: dict[str, Contender] = {
                "One device": Executable(*job, threads=1),
                "Two in one process": Executable(*job, mesh, threads=2),
                "Two under mpirun": Executable(*job, mesh, 1, launcher=("mpirun", "-np", "2")),
                # What the cores allow, if they share caches, memory or execution units.
                "Two separate jobs": Executable(*job, threads=1, jobs=2),
            }
            title = f"{workload.title}, {mesh}"
            timings = take_turns(title, contenders, plan.rounds)
            yield Race(title, workload.settings(), workload.flops(), timings)


def race_builds(plan: Plan) -> Iterator[Race]:
    if workload := plan.workloads.get(BUILT_WORKLOAD):
        contenders: dict[str, Contender] = {
            f"layers={layers}": Compiler(plan.tools, workload.resized({"layers": layers}))
            for layers in (workload.sizes.layers, 4 * workload.sizes.layers)
        }
        timings = take_turns(f"Building {workload.title}", contenders, plan.rounds)
        yield Race(workload.title, workload.settings(), workload.flops(), timings)


SECTIONS: dict[str, Callable[[Plan], Iterator[Race]]] = {
    "steps": race_peers,
    "scaling": race_meshes,
    "build": race_builds,
}


def processor() -> str:
    name = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1] if name else platform.machine()


def measure(plan: Plan, sections: list[str]) -> Iterator[Results]:
    """Gives the results so far after each race, so that an interrupted run leaves them."""
    results = Results(processor(), CORES, plan.rounds, plan.product_size, plan.precision)
    for section in dict.fromkeys(sections):
        for race in SECTIONS[section](plan):
            results.sections.setdefault(section, []).append(race)
            yield results
    if not results.sections:
        raise Failure(
            f"nothing to measure: scaling takes {' or '.join(SCALING_MESHES)}, "
            f"and build takes {BUILT_WORKLOAD}"
        )
