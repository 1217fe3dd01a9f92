#include <set>

#include "ir/spmd/pipeline.h"
#include "tools/report/sections.h"

using namespace mlir;
using namespace meshc::named;
using nlohmann::json;

namespace meshc {
namespace {

constexpr size_t kMaxLinesOfACall = 12;

/// What `meshc check` tells calls apart by: kind, axes, elements and bytes.
using Call = std::tuple<std::string, std::vector<std::string>, int64_t, int64_t>;

std::map<Call, std::set<size_t>> linesOfCalls(FunctionOp function, SourceLines& sources) {
  const Layout layout = layoutOf(function);
  std::map<Call, std::set<size_t>> lines;
  auto add = [&](StringRef kind, Operation* group, ValueRange tensors, Location location) {
    int64_t elements = 0, bytes = 0;
    auto start = dyn_cast<spmd::StartOp>(group);
    const int64_t layers = start ? start.getLayers() : 1;
    for (const Value tensor : tensors) {
      elements += typeOf(tensor).getNumElements() / layers;
      bytes += typeOf(tensor).getBytes() / layers;
    }
    std::set<size_t>& own =
        lines[{kind.str(), layout.namesOf(spmd::axesOf(group)), elements, bytes}];
    if (own.size() < kMaxLinesOfACall) own.insert(sources.indexOf(location));
  };
  function.walk([&](Operation* op) {
    if (auto task = dyn_cast<spmd::TaskOp>(op)) {
      // The buffers travel because a stack is split.
      for (ScanOp stack : task.getOps<ScanOp>()) {
        for (const Value part : task.getParts(spmd::Index::buffer)) {
          for (const char* kind : {"send", "recv"})
            add(kind, op->getParentOp(), part, stack.getLoc());
        }
      }
    } else if (auto start = dyn_cast<spmd::StartOp>(op)) {
      for (const ValueRange tensors : start.getCalls())
        add(spmd::shortNameOf(op), op, tensors, op->getLoc());
    }
  });
  return lines;
}

}  // namespace

json collectivesSection(FunctionOp scheduled, const Costs& costs, SourceLines& sources) {
  auto lines = linesOfCalls(scheduled, sources);
  json section = json::array();
  for (const auto& [kind, axes, elements, bytes, count] : costs.collectives) {
    section.push_back({{"kind", kind},
                       {"axes", axes},
                       {"elements", elements},
                       {"bytes", bytes},
                       {"count", count},
                       {"sources", lines[{kind, axes, elements, bytes}]}});
  }
  return section;
}

}  // namespace meshc
