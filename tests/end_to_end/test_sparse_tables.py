"""Row-wise optimizers train only the rows that a step looks up, as a plain loop does."""

import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from support.commands import build, check, meshc, run, write_model
from support.compare import (
    assert_close_in_16_bits,
    assert_report_covers_gpu,
    assert_report_describes_run,
    assert_scalars_close,
    assert_tensors_close,
    assert_tensors_identical,
    count_collectives,
)
from support.cuda import build_emulated, needs_nvcc
from support.training import read_weights, train, write_tensors, write_weights

STEPS, BATCH, LENGTH, ROWS, KINDS, WIDTH = 4, 12, 6, 203, 10, 6
RATE, DECAY, CLIP, BETAS, EPSILON = 0.05, 0.1, 2, (0.9, 0.75), 0.03
FLAGS = (
    *("--no-shuffle", "--lr", RATE, "--weight-decay", DECAY, "--clip-norm", CLIP),
    *("--beta1", BETAS[0], "--beta2", BETAS[1], "--epsilon", EPSILON),
)
SHAPES = {
    "table": (ROWS, WIDTH),
    "bias": (ROWS,),
    "kinds": (KINDS, WIDTH),
    "gain.0": (WIDTH,),
    "gain.1": (WIDTH,),
}
# The table is looked up twice, once in a stack and with ids that are made after the first lookup.
# `kinds` has fewer rows than lookups.
BODY = f"""
  Dim batch = m.dim("batch", {BATCH}), rows = m.dim("rows", {ROWS});
  Dim length{{"length", {LENGTH}}}, kinds{{"kinds", {KINDS}}}, width{{"width", {WIDTH}}};
  Tensor table = m.parameter("table", {{rows, width}}, normal(1));
  Tensor ids = m.input("ids", {{batch, length}}, rows);
  Tensor x = gather(table, ids, rows) + gather(m.parameter("kinds", {{kinds, width}}, normal(1)),
                                               m.input("kind", {{batch, length}}, kinds), kinds);
  Tensor others = m.labels("other", {{batch}}, rows) + 1;
  x = m.stack({{"layers", 2}}, x, [&](Tensor y) {{
    return y * m.parameter("gain.{{}}", {{width}}, ones()) + gather(table, others, rows);
  }});
  Tensor bias = gather(m.parameter("bias", {{rows}}, zeros()), ids, rows);
  m.minimize(mean(square(sum(x, width) + bias)));
"""


def loss_and_gradients(w, batch):
    """Also the rows of each table that are looked up."""
    loss, found = 0, {name: np.zeros(shape) for name, shape in SHAPES.items()}
    touched = defaultdict(set)
    for (row, place), item in np.ndenumerate(batch["ids"]):
        kind, other = batch["kind"][row, place], batch["other"][row] + 1
        added = w["table"][other] if 0 <= other < ROWS else 0
        first = w["table"][item] + w["kinds"][kind]
        second = first * w["gain.0"] + added
        y = np.sum(second * w["gain.1"] + added) + w["bias"][item]
        loss += y**2 / batch["ids"].size
        g = 2 * y / batch["ids"].size
        found["gain.1"] += g * second
        found["gain.0"] += g * w["gain.1"] * first
        terms = [("bias", item, g), ("table", other, g * (w["gain.1"] + 1))]
        terms += [(*at, g * w["gain.1"] * w["gain.0"]) for at in (("table", item), ("kinds", kind))]
        for name, index, term in terms:
            if 0 <= index < SHAPES[name][0]:
                found[name][index] += term
                touched[name].add(index)
    return loss, found, touched


def adam(state, g, step):
    state["m"] = BETAS[0] * state["m"] + (1 - BETAS[0]) * g
    state["v"] = BETAS[1] * state["v"] + (1 - BETAS[1]) * g**2
    root = np.sqrt(state["v"] / (1 - BETAS[1] ** step))
    return state["m"] / (1 - BETAS[0] ** step) / (root + EPSILON)


def adagrad(state, g, _):
    state["sum"] += np.mean(g**2)
    return g / (np.sqrt(state["sum"]) + EPSILON)


class Case:
    def __init__(self, folder):
        random = np.random.default_rng(0)
        self.model = write_model(folder / "lookups.cc", BODY)
        self.w = {name: random.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
        count = STEPS * BATCH
        # Ids repeat within a step and between steps, and include the first and the last.
        pool = np.array([0, ROWS - 1, *random.integers(ROWS, size=70)], np.int32)
        self.rows = {
            "ids": random.choice(pool, (count, LENGTH)),
            "kind": np.int32(
                random.integers(6, size=(count, LENGTH)) + np.arange(count)[:, None] // 12
            ),
            "other": random.choice([*pool[:9], -100, -100], count).astype(np.int32),
        }
        self.rows["other"][:2] = ROWS - 1, -100
        data = write_tensors(folder / "rows.safetensors", self.rows)
        self.flags = *FLAGS, "--data", data, "--init", write_weights(folder / "initial", self.w)

    def expected(self, optimizer):
        w = {name: tensor.astype(float) for name, tensor in self.w.items()}
        states, steps = defaultdict(lambda: defaultdict(float)), []
        for step in range(STEPS):
            batch = {name: x[step * BATCH : (step + 1) * BATCH] for name, x in self.rows.items()}
            loss, gradients, touched = loss_and_gradients(w, batch)
            norm = np.sqrt(sum(np.sum(g**2) for g in gradients.values()))
            assert norm > CLIP
            steps.append((loss, norm, gradients))
            for name, g in gradients.items():
                rule = adagrad if optimizer == "rowwise_adagrad" and name in touched else adam
                for row in touched.get(name, [...]):
                    direction = rule(states[name, row], g[row] * CLIP / (norm + 1e-6), step + 1)
                    w[name][row] -= RATE * (direction + DECAY * w[name][row] * (g.ndim > 1))
        losses, norms, gradients = zip(*steps, strict=True)
        return losses, norms, gradients[0], w

    def train(self, executable):
        return train(executable, *self.flags, "--steps", STEPS)

    def assert_expected(self, job, optimizer):
        losses, norms, gradients, weights = self.expected(optimizer)
        assert_scalars_close(job.losses, losses)
        assert_scalars_close(job.norms, norms, "gradient norms")
        assert_tensors_close(job.gradients, gradients)
        assert_tensors_close(job.weights, weights)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("sparse"))


def placed(mesh, layout, *more):
    return "--mesh", mesh, "--layout", layout, *more


PLACEMENTS = {
    "one device": ("rowwise_adagrad", ()),
    "split and padded": (
        "lazy_adamw",
        placed("x:5,y:2,z:4", "batch:x,rows:y,kinds:y,width:z", "--pad", "batch,rows,width"),
    ),
    "zero and microbatches": (
        "rowwise_adagrad",
        placed("x:2,y:2", "batch:x,rows:y", "--pad", "rows", "--zero", 3, "--microbatches", 3),
    ),
    "pipeline": (
        "lazy_adamw",
        placed("x:2,y:2", "length:x,layers:y", "--microbatches", 2, "--zero", 1),
    ),
}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_training_matches_a_plain_loop(case, placement, tmp_path):
    optimizer, flags = PLACEMENTS[placement]
    flags = *flags, "--optimizer", optimizer
    job = case.train(build(case.model, tmp_path / "train", *flags))
    case.assert_expected(job, optimizer)
    report = check(case.model, *flags)
    assert report["diagnostics"] == []
    assert_report_describes_run(report, job)


@needs_nvcc
def test_emulated_gpus_match_it_too(case, tmp_path):
    optimizer, flags = PLACEMENTS["zero and microbatches"]
    flags = *flags, "--optimizer", optimizer
    job = case.train(build_emulated(case.model, tmp_path / "train", *flags))
    case.assert_expected(job, optimizer)
    assert_report_covers_gpu(check(case.model, *flags, "--target", "cuda"), job)


def test_overflows_change_no_row_and_a_job_resumes_exactly(case, tmp_path):
    flags = "--optimizer", "lazy_adamw", "--precision", "f16", "--reduce-precision", "f16"
    executable = build(case.model, tmp_path / "train", *placed("x:2", "batch:x"), *flags)
    job = case.train(executable)
    losses, _, gradients, weights = case.expected("lazy_adamw")
    # The first loss scale is 65,536, so gradients above 1 overflow, and the step is taken again.
    assert np.abs(gradients["kinds"]).max() > 2
    assert_close_in_16_bits(job, losses, gradients)
    moves = ({name: w[name] - case.w[name] for name in w} for w in (job.weights, weights))
    assert_tensors_close(*moves, 0.05)

    flags = *case.flags, "--checkpoint-dir", tmp_path / "state"
    run(executable, *flags, "--steps", 2)
    run(executable, *flags, "--steps", STEPS, "--save", tmp_path / "resumed")
    assert_tensors_identical(read_weights(tmp_path / "resumed"), job.weights)


@pytest.mark.parametrize(
    "flags",
    [
        ("--devices", 4, "--precision", "bf16", "--microbatches", 2),
        ("--mesh", "batch:2,model:3", "--set", "heads=6,d_model=96", "--pad", "vocab"),
        ("--devices", 4, "--zero", 3),
    ],
)
def test_a_step_neither_sends_nor_copies_a_table(flags):
    few, many = (
        ("next-item", *flags, "--set", f"vocab={n},negatives=64", "--optimizer", "lazy_adamw")
        for n in (50_000, 5_000_000)
    )
    assert count_collectives(check(*few)) == count_collectives(check(*many))
    ir = meshc("build", *many, "--emit", "schedule").stdout
    step = ir[ir.index("named.function @step") : ir.index("named.function @evaluate")]
    large = filter(has_large_result, step.splitlines())
    made_by = Counter(re.search(r"\w+\.\w+", line)[0] for line in large)
    assert made_by == {"named.read": 3, "named.write_rows": 3, "named.assign": 3}


def has_large_result(line: str) -> bool:
    return bool(re.search(r"=\d{7}", line.rpartition(" : ")[2].rpartition("->")[2]))


def test_a_table_that_must_stay_whole_is_named(tmp_path):
    model = write_model(
        tmp_path / "whole.cc",
        """Dim batch{"batch", 4}, rows{"rows", 9}, width{"width", 2};
        Tensor ids = m.input("ids", {batch}, rows);
        auto table = [&](const char* name) { return m.parameter(name, {rows, width}, ones()); };
        Tensor tied = table("tied"), chained = table("chained"), looped = table("looped");
        Tensor x = gather(tied, ids, rows) + sum(tied);
        x += gather(chained, cast(sum(gather(chained, ids, rows), width), DType::i32), rows);
        x += gather(m.parameter("turned", {width, rows}, ones()), ids, rows);
        Tensor watched = table("watched");
        x += gather(watched, ids, rows) * mean(stop_gradient(watched));
        m.minimize(sum(m.stack({"layers", 2}, x, [&](Tensor y) {
          return y + gather(looped, ids + m.layer_index(), rows);
        })));""",
    )
    warnings = check(model, "--optimizer", "rowwise_adagrad")["diagnostics"]
    assert {(w["code"], w["severity"]) for w in warnings} == {("whole-table", "warning")}
    named = {w["message"].split("'")[1]: w["line"] for w in warnings}
    assert named == {"tied": 8, "chained": 9, "turned": 10, "looped": 14}


OWN_OPTIMIZERS = """
MESHC_OPTIMIZER(scaled, Update& u) {
  u.make_tables_sparse();
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters) {
    const Tensor sum = u.state(p, "sum"), next = sum + square(p.gradient);
    u.assign(sum, next);
    descend(u, p, p.gradient / sqrt(max(next)));
  }
}
MESHC_OPTIMIZER(late, Update& u) {
  clip_by_global_norm(u);
  u.make_tables_sparse();
}"""


def test_an_optimizer_of_the_model_may_combine_rows_of_several_devices(case, tmp_path):
    model = tmp_path / "lookups.cc"
    model.write_text("#include <meshc/optimizers.h>\n" + case.model.read_text() + OWN_OPTIMIZERS)
    whole, split = (
        case.train(build(model, tmp_path / name, "--optimizer", "scaled", *flags))
        for name, flags in {"whole": (), "split": placed("x:7", "rows:x")}.items()
    )
    assert_tensors_close(split.weights, whole.weights)
    [error] = check(model, "--optimizer", "late", status=1)["diagnostics"]
    assert "call it before anything reads them" in error["message"]


def test_microbatches_refuse_ids_that_depend_on_a_parameter(tmp_path):
    learned = 'cast(m.input("x", {batch}) * m.parameter("w", {}, ones()), DType::i32)'
    body = BODY.replace('m.labels("other", {batch}, rows)', learned)
    flags = write_model(tmp_path / "learned.cc", body), "--optimizer", "lazy_adamw"
    assert check(*flags)["ok"]
    [error] = check(*flags, "--microbatches", 2, status=1)["diagnostics"]
    assert error["code"] == "inseparable"
    assert ["--microbatches", "1"] in [fix["args"] for fix in error["fixes"]]
