"""`meshc report`: its data, and what a browser without a network draws from them."""

import html
import json
import math
import re
from pathlib import Path

import pytest
from support.commands import check, meshc, run, write_model
from support.paths import ROOT
from support.reports import SMALL_GPT2

MOST_BYTES = 5_000_000
TENSOR_RULES = "heads:model,d_ff:model,vocab:model"
PIPELINE = (
    *("gpt2", "--set", "layers=8,d_model=32,heads=4,vocab=61,length=16,batch=16", "--pad", "vocab"),
    *("--mesh", "stage:2,batch:2,model:2", "--layout", f"layers:stage,batch:batch,{TENSOR_RULES}"),
    *("--microbatches", 4, "--interleave", 2, "--hardware", "a100"),
)
TRILLION = (
    *("gpt2", "--set", "layers=128,d_model=25600,heads=160,vocab=51200,length=2048,batch=3072"),
    *("--mesh", "stage:64,batch:6,model:8"),
    *("--layout", f"layers:stage,batch:batch,{TENSOR_RULES},residual_length:model"),
    *("--microbatches", 512, "--zero", 1, "--recompute", "selective"),
    *("--precision", "bf16", "--target", "cuda"),
)

# Goes ahead of the page's own scripts.
WATCH = """<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
</script>"""
# Follows them, and uses the page as a reader does.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const textsOf = (selector) => all(selector).map((each) => each.textContent);
function choose(selector, value) {
  all(selector)[0].value = value;
  for (const name of ["input", "change"]) all(selector)[0].dispatchEvent(new Event(name));
}
function slices(name, ranks) {
  choose("#tensor", all("#tensor option").find((each) => each.text.includes(name)).value);
  return ranks.map((rank) => (choose("#device", rank), textsOf("#slice .held")));
}
function point(type, element, across, down) {
  const box = element.getBoundingClientRect();
  const at = {clientX: box.left + across * box.width, clientY: box.top + down * box.height};
  element.dispatchEvent(new PointerEvent(type, at));
  return all("#tip")[0].hidden ? "" : all("#tip")[0].textContent;
}
const colours = (canvas) => new Set(new Uint32Array(
  canvas.getContext("2d").getImageData(110, 0, canvas.width - 140, canvas.height).data.buffer));
let answer;
try { answer = QUESTION; } catch (error) { errors.push(error.stack); }
document.body.append(Object.assign(document.createElement("output"),
                                   {textContent: JSON.stringify({errors, answer})}));
</script>"""


def report(folder: Path, *command, status=0) -> Path:
    meshc("report", *command, "-o", folder / "page.html", status=status)
    return folder / "page.html"


def data_of(page: Path) -> dict:
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def ask(page: Path, question: str):
    """The value of a JavaScript expression, once the page is drawn without an error."""
    probed = page.with_name("probed.html")
    text = page.read_text().replace("<body>", "<body>" + WATCH, 1)
    probed.write_text(text.replace("</body>", PROBE.replace("QUESTION", question) + "</body>"))
    dom = run(
        *("unshare", "--map-root-user", "--net", "chromium", "--headless", "--no-sandbox"),
        *("--disable-gpu", f"--user-data-dir={page.parent / 'profile'}", "--window-size=1280,900"),
        *("--dump-dom", probed.as_uri()),
    ).stdout
    result = json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))
    assert result["errors"] == []
    return result["answer"]


def entries(shown: str, size: int) -> list[int]:
    """The true entries that a text such as "0-1, 4 + 1 of padding" lists."""
    if shown == "all":
        return list(range(size))
    runs = re.findall(r"(\d+)(?:\u2013(\d+))?", shown.split("+")[0])
    return [i for first, last in runs for i in range(int(first), int(last or first) + 1)]


def lane_seconds(data: dict, lane: dict) -> dict[str, float]:
    """The time that a lane of the step's chart gives to each kind of work."""
    timeline = data["timeline"]
    shares = {kind: sum(bins) / 100 / len(bins) for kind, bins in lane.get("percents", {}).items()}
    spans = lane.get("spans", [])
    for length, activity in zip(spans[1::4], spans[2::4], strict=True):
        kind = timeline["activities"][activity]["kind"]
        shares[kind] = shares.get(kind, 0) + length / timeline["ticks"]
    return {kind: share * timeline["step"]["seconds"] for kind, share in shares.items()}


def test_the_slices_are_those_of_meshc_layout(tmp_path):
    mesh = "--mesh", "a:2,b:2,c:2", "--layout", "batch:b,d_ff:c+a"
    shapes = {
        "c_fc.weight": {"layers": 2, "d_model": 32, "d_ff": 128},
        "input_ids": {"batch": 8, "length": 16},
        "[layers, batch, length, d_ff]": {"layers": 2, "batch": 8, "length": 16, "d_ff": 128},
    }
    page = report(tmp_path, *SMALL_GPT2, *mesh)
    shown = ask(page, f"{list(shapes)}.map((name) => slices(name, {list(range(8))}))")
    for shape, devices in zip(shapes.values(), shown, strict=True):
        text = ",".join(f"{name}:{size}" for name, size in shape.items())
        placed = json.loads(meshc("layout", *mesh, "--shape", text, "--format", "json").stdout)
        for begins, held in zip(placed["slice_begin"], devices, strict=True):
            expected = zip(begins, placed["slice_shape"], strict=True)
            assert list(map(entries, held, shape.values())) == [
                list(range(begin, begin + size)) for begin, size in expected
            ]


def test_padding_interleaving_microbatches_and_zero(tmp_path):
    page = report(tmp_path, *PIPELINE, "--zero", 1)
    names = ["transformer.wte.weight", "c_fc.weight", "labels", "[layers, batch, length, d_ff]"]
    table, weight, labels, wide = ask(page, f"{names}.map((n) => slices(n, {list(range(8))}))")
    for rank in range(8):
        stage, batch, model = rank // 4, rank // 2 % 2, rank % 2
        layers = [layer for layer in range(8) if layer // 2 % 2 == stage]
        rows = [row for row in range(16) if row // 2 % 2 == batch]
        assert entries(table[rank][0], 61) == [i for i in range(61) if i // 31 == model]
        assert table[rank][0].endswith("+ 1 of padding") == (model == 1)
        assert entries(table[rank][1], 32) == [i for i in range(32) if i // 16 == batch]
        assert entries(weight[rank][0], 8) == entries(wide[rank][0], 8) == layers
        assert entries(labels[rank][0], 16) == entries(wide[rank][1], 16) == rows


def test_microbatches_follow_a_renamed_batch(tmp_path):
    layout = "--mesh", "rows:2", "--layout", "batch:rows,expert_batch:rows"
    page = report(tmp_path, *SMALL_GPT2, "--set", "experts=4", *layout, "--microbatches", 2)
    dims = [dim for tensor in data_of(page)["tensors"]["list"] for dim in tensor["dims"]]
    assert {dim["name"] for dim in dims if dim["rounds"] == 2} == {"batch", "expert_batch"}


def test_a_model_without_tensors_is_drawn(tmp_path):
    page = report(tmp_path, write_model(tmp_path / "bare.cc", "m.minimize(constant(1, {}));"))
    assert ask(page, "textsOf('#collectives-note')") == ["The devices exchange nothing."]


@pytest.mark.parametrize(
    "command",
    [
        SMALL_GPT2,
        PIPELINE,
        (*SMALL_GPT2, "--devices", 4, "--zero", 3, "--target", "cuda", "--eval-batch", 512),
        (*SMALL_GPT2, "--set", "experts=4", "--devices", 2, "--microbatches", 2),
        ("t5", "--mesh", "stage:2", "--layout", "layers:stage", "--microbatches", 4),
        ("bert", "--devices", 8, "--model-parallelism", 2, "--hardware", "h100"),
    ],
    ids=["one-device", "pipeline", "zero-3", "experts", "two-stacks", "bert"],
)
def test_the_figures_are_those_of_meshc_check(command, tmp_path):
    data, checked = data_of(report(tmp_path, *command)), check(*command)
    assert {key: data["check"][key] for key in checked} == checked
    lines = [call.pop("sources") for call in data["collectives"]]
    assert data["collectives"] == checked["collectives"]
    assert all(lines)
    for source in data["sources"]:
        text = (ROOT / source["file"]).read_text().splitlines()[source["line"] - 1]
        assert source["text"] == text.strip()

    memory = data["memory"]
    assert memory["evaluationIsLarger"] == ("--eval-batch" in command)
    for i, kind in enumerate(memory["kinds"][: 3 if memory["evaluationIsLarger"] else 4]):
        assert max(moment["live"][i] for moment in memory["moments"]) == checked["memory"][kind]


def test_a_collective_is_traced_to_the_line_that_needs_it(tmp_path):
    model = ROOT / "models/examples/two_layer.cc"
    page = report(tmp_path, model, "--mesh", "cols:2", "--layout", "hidden:cols")
    assert ask(page, "textsOf('#calls tr:first-child td')") == [
        *("all_reduce", "cols", "1", "8.00 KiB", "8.00 KiB"),
        "two_layer.cc:13Tensor y = einsum(h, v, {batch, io});",
    ]


def test_the_timeline_adds_up_to_the_estimate(tmp_path):
    data = data_of(report(tmp_path, *PIPELINE))
    estimate, loop = data["check"]["estimate"], data["timeline"]["loop"]
    last_stage = lane_seconds(data, loop["lanes"][-1])
    assert last_stage.keys() == {"forward", "backward", "both", "exchange"}
    idle = loop["end"] - loop["begin"] - sum(last_stage.values())
    assert idle == pytest.approx(estimate["bubble_seconds"], rel=1e-3)


@pytest.mark.parametrize("layers", [2, 4096], ids=["each-op", "bins"])
def test_the_lane_of_compute_adds_up_to_the_estimate(layers, tmp_path):
    data = data_of(report(tmp_path, *SMALL_GPT2, "--set", f"layers={layers}", "--devices", 2))
    lane = data["timeline"]["step"]["lanes"][0]
    assert ("percents" in lane) == (layers == 4096)
    computing = data["check"]["estimate"]["compute_seconds"]
    assert sum(lane_seconds(data, lane).values()) == pytest.approx(computing, rel=0.01)


def test_3072_devices_are_drawn_explained_and_zoomed(tmp_path):
    page = report(tmp_path, *TRILLION)
    assert page.stat().st_size < MOST_BYTES
    assert not re.search(r"https?:|\b(src|href)=\"[^#]|url\(|@import", page.read_text())
    shown = ask(
        page,
        """(([step, segment]) => ({
          places: new Set(all("[data-rank]").map(
            (square) => `${square.x.baseVal.value} ${square.y.baseVal.value}`)).size,
          pointed: (point("pointerenter", all("[data-rank='3071']")[0], 0, 0),
                    textsOf("#slice h3")),
          figures: textsOf(".figure b"),
          badge: textsOf("#estimate")[0],
          memory: point("pointermove", all("#memory-chart")[0], 0.5, 0.5),
          colours: [colours(step).size, colours(segment).size],
          start: point("pointermove", step, 0.1, 0.95),
          zoomed: (point("pointerdown", step, 0.5, 0.5), point("pointerup", step, 0.51, 0.5),
                   point("pointermove", step, 0.1, 0.95)),
        }))(all("canvas"))""",
    )
    assert shown["places"] == 3072
    assert shown["pointed"] == ["Device 3071 (stage 63, batch 5, model 7) holds"]
    peak = check(*TRILLION)["memory"]["peak"]
    assert shown["figures"][:3] == ["3,072", "1.01T", f"{peak / 2**30:.2f} GiB"]
    assert shown["badge"] == "estimated for h100, not measured"
    assert "GiB in use" in shown["memory"]
    assert min(shown["colours"]) > 3
    assert "pipeline bubble" in shown["start"]
    assert "microbatch" in shown["zoomed"]


@pytest.mark.parametrize(
    ("sizes", "mesh", "microbatches"),
    [
        ("layers=4096,batch=1048576", "batch:1048576", 1),
        ("layers=4096,batch=65536", "stage:4096,batch:256", 256),
    ],
    ids=["layers", "turns"],
)
def test_the_page_does_not_grow_at_the_limits(sizes, mesh, microbatches, tmp_path):
    layout = "--mesh", mesh, "--layout", "layers:stage,batch:batch"
    page = report(tmp_path, *SMALL_GPT2, "--set", sizes, *layout, "--microbatches", microbatches)
    assert page.stat().st_size < MOST_BYTES
    last = 2**20 - 1
    squares, [[rows, _]] = ask(page, f"[all('[data-rank]').length, slices('labels', [{last}])]")
    assert math.isqrt(squares) == 64
    assert rows.endswith(str(last if microbatches == 1 else 65535))


def test_names_stay_text(tmp_path):
    markup = "</script><img/src=x/onerror=alert(1)><!--<script>{{data}}&lt"
    folder = tmp_path / "<img src=x onerror=alert(1)>"
    folder.mkdir()
    line = f'Tensor w = m.parameter("{markup}\u2028", {{odd}}, normal(1));'
    body = f"""Dim batch = m.dim("batch", 4), odd = m.dim("{markup}", 4);
        {line}
        m.minimize(mean(einsum(m.input("x", {{batch, odd}}), w, {{batch}}))); // {markup}"""
    model = write_model(folder / "odd.cc", body).rename(folder / "<img>.cc")
    model.write_bytes(model.read_bytes().replace(b"// ", b"// \xff"))
    layout = "--mesh", f"{markup}:2", "--layout", f"{markup}:{markup},<img>:{markup}"
    page = report(tmp_path, model, *layout)
    assert page.read_text().count("</script>") == 2
    parts = "#command", "#rules", ".figure", "#tensor", "#slice", "#buffers", "#calls", ".warning"
    images, *texts = ask(page, f"[all('img').length, ...{list(parts)}.map((p) => textsOf(p)[0])]")
    assert images == 0
    assert all(markup in text for text in texts)
    assert f"<img>.cc:5{line}" in texts[parts.index("#slice")]


def test_a_broken_limit_is_shown_on_the_page(tmp_path):
    page = report(tmp_path, *SMALL_GPT2, "--memory-limit", "1KiB", status=1)
    [error], [figure] = ask(page, "[textsOf('.error'), textsOf('.broken')]")
    assert "error[memory-limit]" in error
    assert "the limit is 1.00 KiB" in figure


def test_an_invalid_layout_writes_nothing(tmp_path):
    command = *SMALL_GPT2, "--devices", 3
    result = meshc("report", *command, "-o", tmp_path / "page.html", status=1)
    assert result.stderr == meshc("check", *command, status=1).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["report", "build"])
@pytest.mark.parametrize(
    ("option", "text"), [("--hardware", 'base = "a100"'), ("--config", '{"model_type": "gpt2"}')]
)
def test_no_input_is_overwritten(command, option, text, tmp_path):
    given = tmp_path / "given"
    given.write_text(text)
    (tmp_path / "link").symlink_to(given)
    result = meshc(command, "gpt2", option, given, "-o", tmp_path / "link", status=1)
    assert "it is an input" in result.stderr
    assert given.read_text() == text
