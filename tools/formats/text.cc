#include <map>
#include <ostream>

#include "llvm/ADT/StringExtras.h"
#include "tools/base/text.h"
#include "tools/formats/formats.h"

namespace meshc {
namespace {

constexpr size_t kExcerptReach = 160;

std::string describeFix(const Fix& fix) {
  return printable(fix.description) + ": " + shellWords(fix.args);
}

void printExcerpt(std::ostream& out, const Diagnostic& diagnostic) {
  if (diagnostic.excerpt.empty()) return;
  const size_t caret = std::max<int64_t>(diagnostic.column, 1) - 1;
  const size_t start = std::min(caret - std::min(caret, kExcerptReach), diagnostic.excerpt.size());
  const std::string shown = diagnostic.excerpt.substr(start, 2 * kExcerptReach);
  const std::string number = diagnostic.line > 0 ? std::to_string(diagnostic.line) : "";
  out << say("{0,5} | {1}\n", number, printable(shown));
  // Continuation bytes of UTF-8 take no room.
  const auto width =
      llvm::count_if(shown.substr(0, caret - start), [](char c) { return (c & 0xC0) != 0x80; });
  out << "      | " << std::string(width, ' ') << "^\n";
}

}  // namespace

const char* severityName(const Diagnostic& diagnostic) {
  return diagnostic.severity == Diagnostic::Severity::error ? "error" : "warning";
}

std::string fullMessage(const Diagnostic& diagnostic) {
  std::string text = printable(diagnostic.message);
  for (const std::string& note : diagnostic.notes) text += "\nnote: " + printable(note);
  for (const Fix& fix : diagnostic.fixes) text += "\nfix: " + describeFix(fix);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Report& report) {
  auto isError = [](const Diagnostic& d) { return d.severity == Diagnostic::Severity::error; };
  const auto errors = llvm::count_if(report.diagnostics, isError);
  int64_t errorsSeen = 0;
  for (const Diagnostic& diagnostic : report.diagnostics) {
    out << (diagnostic.file.empty() ? "meshc" : printable(diagnostic.file));
    if (diagnostic.line > 0)
      out << ':' << diagnostic.line << ':' << std::max<int64_t>(diagnostic.column, 1);
    out << ": " << severityName(diagnostic) << '[' << diagnostic.code
        << "]: " << printable(diagnostic.message) << '\n';
    printExcerpt(out, diagnostic);
    for (const std::string& note : diagnostic.notes) out << "  note: " << printable(note) << '\n';
    // The errors share their fixes, which follow the last one.
    if (isError(diagnostic) && ++errorsSeen < errors) continue;
    if (isError(diagnostic) && errors > 1 && !diagnostic.fixes.empty())
      out << "each of these cures all " << errors << " errors:\n";
    for (const Fix& fix : diagnostic.fixes) out << "  fix: " << describeFix(fix) << '\n';
  }
  return out;
}

std::string otherTargetNote(const Costs& costs) {
  if (!costs.estimate || costs.target.starts_with(costs.estimate->target)) return "";
  return say("note: the time is that of a {0} program, but the memory is not; add --target {0}\n",
             costs.estimate->target);
}

std::string formatCosts(const std::string& name, const Costs& costs) {
  std::string text;
  auto row = [&](llvm::StringRef label, const std::string& value) {
    text += say("{0,-16}{1}\n", label, printable(value));
  };
  int64_t devices = 1;
  std::vector<std::string> mesh;
  for (const auto& [axis, size] : costs.mesh) {
    devices *= size;
    mesh.push_back(say("{0}:{1}", axis, size));
  }
  row("model", name);
  row("target", costs.target);
  row("mesh",
      mesh.empty() ? "one device" : say("{0} ({1:N} devices)", llvm::join(mesh, ","), devices));
  row("layout", costs.layout.empty() ? "nothing is split" : costs.layout);
  row("parameters", say("{0:N}", costs.parameters));

  text += "\nmemory per device\n";
  const Costs::Memory& memory = costs.memory;
  for (const auto& [kind, bytes] : {std::pair("parameters", memory.parameters),
                                    {"gradients", memory.gradients},
                                    {"optimizer", memory.optimizer},
                                    {"activations", memory.activations},
                                    {"cache", memory.cache},
                                    {"workspace", memory.workspace},
                                    {"peak", memory.peak}}) {
    if (bytes == 0 && llvm::StringRef(kind) == "cache") continue;
    text += say("  {0,-14}{1,11}\n", kind, describeBytes(bytes));
  }

  if (costs.overlap_budget != 0)
    text +=
        say("  Of the peak, overlap may take about {0}.\n", describeBytes(costs.overlap_budget));

  text += costs.collectives.empty() ? "\nno collectives\n" : "\ncollectives per device and step\n";
  std::map<std::pair<std::string, std::string>, std::pair<int64_t, int64_t>> totals;
  for (const Costs::Collective& call : costs.collectives) {
    auto& [count, bytes] = totals[{printable(llvm::join(call.axes, ",")), call.kind}];
    count += call.count;
    bytes += call.count * call.bytes;
  }
  for (const auto& [key, total] : totals) {
    text += say("  {0,-13} {1,-15}{2,7:N} calls {3,11}\n", key.first, key.second, total.first,
                describeBytes(total.second));
  }
  if (const auto& estimate = costs.estimate) {
    text += say("\nestimated for {0}, not measured\n", printable(estimate->hardware));
    for (const auto& [part, seconds] : {std::pair("step", estimate->step_seconds),
                                        {"compute", estimate->compute_seconds},
                                        {"communication", estimate->communication_seconds},
                                        {"bubble", estimate->bubble_seconds}}) {
      text += say("  {0,-14}{1,11}\n", part, describeSeconds(seconds));
    }
    text += say("  {0,-14}{1,11:P1}\n", "MFU", estimate->mfu);
    text += otherTargetNote(costs);
  }
  return text;
}

std::string formatVerdict(const Report& report) {
  std::string text = say("{0,-7}{1}", report.ok() ? "ok" : "FAILED", printable(report.name));
  if (report.costs) {
    text += say(": peak {0}, communicates {1}", describeBytes(report.costs->memory.peak),
                describeBytes(report.costs->bytes_communicated()));
  }
  return text + '\n';
}

std::string formatPlans(const Planning& planning) {
  if (planning.plans.empty()) return "";
  const Costs& best = planning.plans[0].costs;
  std::string text =
      say("The best of {0}{1:N} candidates. Times are estimated for {2}, not measured.\n",
          planning.isComplete ? "all " : "", planning.tried, printable(best.estimate->hardware));
  text += otherTargetNote(best);
  for (const auto& [place, plan] : llvm::enumerate(planning.plans)) {
    const Costs::Estimate& estimate = *plan.costs.estimate;
    text += say("\n{0}. {1} a step, MFU {2:P1}, peak {3}\n   {4}\n", place + 1,
                describeSeconds(estimate.step_seconds), estimate.mfu,
                describeBytes(plan.costs.memory.peak), shellWords(plan.args));
    text += say("   - compute {0}, communication {1}, bubble {2}\n",
                describeSeconds(estimate.compute_seconds),
                describeSeconds(estimate.communication_seconds),
                describeSeconds(estimate.bubble_seconds));
    for (const std::string& reason : plan.reasons) text += "   - " + printable(reason) + '\n';
  }
  return text;
}

std::string formatPlacement(const TensorPlacement& placement) {
  auto list = [](const std::vector<int64_t>& numbers) {
    return say("[{0}]", llvm::make_range(numbers.begin(), numbers.end()));
  };
  std::string text =
      say("{0}\nslice shape {1}\n", placement.description, list(placement.sliceShape));
  for (const auto& [rank, begin] : llvm::enumerate(placement.sliceBegins))
    text += say("device {0} begins at {1}\n", rank, list(begin));
  return text;
}

}  // namespace meshc
