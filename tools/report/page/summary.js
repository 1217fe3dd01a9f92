// The title, the diagnostics and the headline figures.

function describeDiagnostic({severity, code, message, file, line, notes, fixes}) {
  const place = file ? `${file}${line > 0 ? `:${line}` : ""}: ` : "";
  const lines = [
    `${place}${severity}[${code}]: ${message}`,
    ...notes.map((note) => `  note: ${note}`),
    ...fixes.map((fix) => `  fix: ${fix.description}: ${fix.args.join(" ")}`),
  ];
  return html("pre", {class: `diagnostic ${severity}`}, lines.join("\n"));
}

function drawSummary() {
  const {memory, estimate, diagnostics, parameters, layout} = data.check;
  const title = `${data.model} on ${plural(deviceCount, "device")}`;
  document.title = `${title} - meshc report`;
  byId("title").textContent = title;
  byId("command").textContent = data.command;
  byId("rules").textContent = layout.replaceAll(",", ", ") || "empty";
  byId("diagnostics").append(...diagnostics.map(describeDiagnostic));

  const figure = (name, value, detail, code) => {
    const isBroken = diagnostics.some((diagnostic) => diagnostic.code === code);
    const attributes = {class: isBroken ? "figure broken" : "figure"};
    return html("div", attributes, name, html("b", {}, value), detail);
  };
  const compact = {notation: "compact", maximumSignificantDigits: 3};
  const calls = data.collectives;
  byId("figures").append(
    figure(
      "Devices", number(deviceCount), mesh.map((axis) => `${axis.name}:${axis.size}`).join(" × ")),
    figure("Parameters", parameters.toLocaleString("en-US", compact), number(parameters)),
    figure(
      "Peak memory per device", bytes(memory.peak),
      data.memoryLimit ? `the limit is ${bytes(data.memoryLimit)}` : data.target, "memory-limit"),
    figure(
      "Communicated per device", bytes(sum(calls.map((call) => call.bytes * call.count))),
      `in ${plural(sum(calls.map((call) => call.count)), "call")} a step`, "communication-limit"),
    figure(
      "Step time, estimated", duration(estimate.step_seconds),
      `${percent(estimate.mfu)} of peak FLOP/s (MFU)`),
  );
}
