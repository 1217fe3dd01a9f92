// Lanes of work against time. Where several things share a pixel, their colours mix.

const ACTIVITIES = {
  forward: {name: "forward", colour: [74, 134, 217]},
  backward: {name: "backward", colour: [47, 163, 138]},
  both: {name: "forward and backward", colour: [141, 124, 201]},
  product: {name: "matrix products", colour: [38, 62, 110]},
  attention: {name: "attention", colour: [176, 96, 176]},
  kernel: {name: "other kernels", colour: [140, 200, 225]},
  exchange: {name: "communication", colour: [238, 140, 40]},
  loop: {name: "loop over microbatches", colour: [205, 211, 220]},
  bubble: {name: "pipeline bubble: waiting for another stage", colour: [250, 205, 205]},
};
const TIMELINE = {
  left: 104,
  right: 24,
  axis: 22,
  laneHeight: 20,
  stagesHeight: 260,
  idle: [243, 245, 248]
};
const cssColour = (colour) => `rgb(${colour.map(Math.round).join(" ")})`;

/**
 * Each span spends `share` of its time on its `kind`. A lane that is too detailed comes as bins.
 */
function spansOf({spans, percents}, seconds) {
  if (percents) {
    return Object.entries(percents)
      .flatMap(([kind, bins]) => bins.map((part, i) => ({
                                            kind,
                                            share: part / 100,
                                            isBin: true,
                                            begin: (i * seconds) / bins.length,
                                            end: ((i + 1) * seconds) / bins.length,
                                          })))
      .filter((span) => span.share > 0);
  }
  const tick = seconds / data.timeline.ticks;
  let clock = 0;
  return range(spans.length / 4).map((i) => {
    const [gap, length, activity, microbatch] = spans.slice(4 * i, 4 * i + 4);
    clock += gap + length;
    const {kind, label} = data.timeline.activities[activity];
    return {kind, label, share: 1, microbatch, begin: (clock - length) * tick, end: clock * tick};
  });
}

/** Gives each lane its place. A pipeline's stages are in a bubble whenever they do nothing. */
function placeLanes(chart, loop) {
  let top = TIMELINE.axis;
  const place = (lane, height, gap, bubble) => {
    top += height + gap;
    return {
      name: lane.name,
      spans: spansOf(lane, chart.seconds),
      top: top - height - gap,
      height,
      bubble
    };
  };
  const lanes = chart.lanes.map((lane) => place(lane, TIMELINE.laneHeight, 4));
  if (!loop) return lanes;
  top += 6;
  const height =
    Math.min(Math.floor(TIMELINE.stagesHeight / loop.lanes.length), TIMELINE.laneHeight);
  const bubble = loop.stages > 1 ? loop : undefined;
  return [...lanes, ...loop.lanes.map((lane) => place(lane, height, height > 8 ? 2 : 0, bubble))];
}

function paintLane(context, lane, xOf, width) {
  const pixelOf = (time) => Math.min(Math.max(xOf(time) - TIMELINE.left, 0), width);
  const ground = range(width).map(
    (x) =>
      lane.bubble && pixelOf(lane.bubble.begin) <= x + 0.5 && x + 0.5 < pixelOf(lane.bubble.end) ?
      ACTIVITIES.bubble.colour :
      TIMELINE.idle);
  const pixels = ground.map((colour) => [...colour]);
  const wide = [];
  for (const span of lane.spans) {
    const [from, to] = [pixelOf(span.begin), pixelOf(span.end)];
    const {colour} = ACTIVITIES[span.kind];
    for (let x = Math.floor(from); x < to; ++x) {
      const covered = span.share * (Math.min(to, x + 1) - Math.max(from, x));
      for (let c = 0; c < 3; ++c) pixels[x][c] += covered * (colour[c] - ground[x][c]);
    }
    if (to - from >= 6 && !span.isBin) wide.push([span, TIMELINE.left + from, TIMELINE.left + to]);
  }
  pixels.forEach((colour, x) => {
    context.fillStyle = cssColour(colour);
    context.fillRect(TIMELINE.left + x, lane.top, Math.min(2, width - x), lane.height);
  });
  context.fillStyle = "white";
  context.textAlign = "center";
  for (const [{microbatch}, from, to] of wide) {
    context.fillRect(Math.round(to) - 0.5, lane.top, 0.5, lane.height);
    if (microbatch >= 0 && lane.height >= 12 && to - from >= 8 * `${microbatch}`.length + 4) {
      context.fillText(microbatch, (from + to) / 2, lane.top + lane.height / 2 + 4);
    }
  }
}

function paintChart(canvas, lanes, [from, to]) {
  const [width, height] = [canvas.clientWidth, lanes.at(-1).top + lanes.at(-1).height + 4];
  const inner = width - TIMELINE.left - TIMELINE.right;
  const xOf = (time) => TIMELINE.left + ((time - from) / (to - from)) * inner;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  const write = (text, x, y, textAlign) =>
    Object.assign(context, {fillStyle: "#5d6878", textAlign}).fillText(text, x, y);
  const [unit, unitName] = timeUnit(to);
  for (const tick of ticksBetween(from / unit, to / unit, 9)) {
    write(`${tick} ${unitName}`, xOf(tick * unit), 12, "center");
    context.fillRect(Math.round(xOf(tick * unit)), 16, 1, 5);
  }
  let freeFrom = 0;
  for (const lane of lanes) {
    paintLane(context, lane, xOf, inner);
    if (lane.top < freeFrom) continue;
    write(lane.name, TIMELINE.left - 8, lane.top + lane.height / 2 + 4, "right");
    freeFrom = lane.top + (lane.height > 12 ? 0 : 32);
  }
}

function describeMoment(lane, time) {
  const spans = lane.spans.filter((span) => span.begin <= time && time < span.end);
  const isInBubble = lane.bubble && lane.bubble.begin <= time && time < lane.bubble.end;
  const lines = spans.flatMap(({kind, label, share, isBin, microbatch, begin, end}) => {
    const named = [swatch(cssColour(ACTIVITIES[kind].colour)), ACTIVITIES[kind].name];
    if (isBin)
      return [
        [...named, `: ${Math.round(100 * share)}% of the ${duration(end - begin)} around here`]
      ];
    return [
      [...named, `: ${duration(end - begin)}`], label, microbatch >= 0 && `microbatch ${microbatch}`
    ];
  });
  if (spans.length === 0) lines.push(isInBubble ? ACTIVITIES.bubble.name : "nothing");
  return [html("b", {}, `${lane.name} at ${duration(time)}`), ...lines];
}

/** Replaces what `holder` shows by a legend and a chart that zooms. */
function drawChart(holder, chart, loop) {
  const lanes = placeLanes(chart, loop);
  const kinds = new Set(lanes.flatMap((lane) => lane.spans.map((span) => span.kind)));
  if (loop?.stages > 1) kinds.add("bubble");
  const legend = Object.entries(ACTIVITIES)
                   .filter(([kind]) => kinds.has(kind))
                   .map(([, {name, colour}]) => html("span", {}, swatch(cssColour(colour)), name));
  const canvas = html("canvas", {role: "img", "aria-label": chart.name});
  holder.replaceChildren(html("div", {class: "legend"}, ...legend), canvas);

  let view, dragStart;
  const show = (times) => paintChart(canvas, lanes, (view = times));
  const timeAt = (x) => {
    const share = (x - TIMELINE.left) / (canvas.clientWidth - TIMELINE.left - TIMELINE.right);
    return view[0] + Math.min(Math.max(share, 0), 1) * (view[1] - view[0]);
  };
  const draggedTo = (x) => [dragStart, x].map(timeAt).sort((a, b) => a - b);
  canvas.addEventListener("pointerdown", (event) => (dragStart = event.offsetX));
  canvas.addEventListener("pointerleave", () => (dragStart = undefined));
  canvas.addEventListener("pointerup", ({offsetX}) => {
    const [from, to] = draggedTo(offsetX);
    if (Math.abs(offsetX - dragStart) > 4 && to - from > chart.seconds / data.timeline.ticks)
      show([from, to]);
    dragStart = undefined;
  });
  canvas.addEventListener("dblclick", () => show([0, chart.seconds]));
  explainOnHover(canvas, ({offsetX, offsetY}) => {
    if (dragStart !== undefined) return [`Zoom to ${draggedTo(offsetX).map(duration).join(" – ")}`];
    const lane = lanes.find(({top, height}) => top <= offsetY && offsetY < top + height);
    return lane && offsetX >= TIMELINE.left ? describeMoment(lane, timeAt(offsetX)) : [];
  });
  show([0, chart.seconds]);
  return () => show(view);
}

function drawTimeline() {
  const {step, loop, segments} = data.timeline;
  const {estimate} = data.check;
  byId("estimate").textContent = `estimated for ${estimate.hardware}, not measured`;
  const part = (seconds) =>
    `${duration(seconds)} (${percent(seconds / (estimate.step_seconds || 1))})`;
  const isPipeline = loop?.stages > 1;
  const repaintStep = drawChart(byId("step-chart"), step, loop);
  byId("step-chart").append(html("p", {class: "note", id: "time-note"}, [
    `${isPipeline ? "The busiest stage" : "A device"} computes for ${
      part(estimate.compute_seconds)}`,
    `${isPipeline ? "," : " and"} waits for communication for ${
      part(estimate.communication_seconds)}`,
    isPipeline ? ` and is in bubbles for ${part(estimate.bubble_seconds)}.` : ".",
    loop ? " Numbers are microbatches; the collectives inside their work are drawn below." : "",
    loop?.lanes.length < loop?.stages ?
      ` The chart shows ${loop.lanes.length} of ${number(loop.stages)} stages.` :
      "",
    data.targetNote && ` ${data.targetNote.replace("note: t", "T").trim()}.`,
  ].join("")));

  let repaintSegment = () => {};
  addEventListener("resize", () => [repaintStep, repaintSegment].forEach((repaint) => repaint()));
  if (segments.length === 0) return;
  const choice = byId("segment");
  choice.append(...segments.map(
    ({name, seconds}, value) => html("option", {value}, `${name} (${duration(seconds)})`)));
  choice.value = Math.max(segments.findIndex(({name}) => name.startsWith("Forward, through")), 0);
  const showSegment = () =>
    (repaintSegment = drawChart(byId("segment-chart"), segments[choice.value]));
  choice.addEventListener("change", showSegment);
  byId("segments").hidden = false;
  showSegment();
}
