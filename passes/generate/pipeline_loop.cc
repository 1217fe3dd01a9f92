#include "passes/generate/pipeline_loop.h"

#include "passes/generate/pointers.h"

using namespace mlir;
using meshc::spmd::Turn;

namespace meshc {
namespace {

constexpr size_t kTurnsInLine = 4;
constexpr StringRef kVerbs[] = {"run", "send", "recv", "run_inputs", "run_weights"};

std::string describeTurn(const Turn& turn) {
  return llvm::formatv("{{{0}, {1}, {2}, {3}, {4}, {5}, {6}}", kVerbs[turn.verb], turn.segment,
                       turn.microbatch, turn.chunk, turn.kept, turn.buffer, turn.nextBuffer);
}

void printTransfer(spmd::TaskOp task, Turn::Verb verb, size_t group, int64_t firstMark,
                   CodeWriter& out) {
  const size_t stages = cast<spmd::PipelineOp>(task->getParentOp()).getNumStages();
  const StringRef call = kVerbs[verb];
  out.open("if (turn.verb == {0} && turn.segment == {1})", call, task.getSegment());
  out.line("device.label({0});", meshc::quoted(modelLine(task.getLoc()) + ": " + call.str()));
  for (const Value part : task.getParts(spmd::Index::buffer)) {
    out.line("collectives.{0}({1}, {2}, {3}, {4}, (stage + {5}) % {6});", call, group,
             runtimeType(part), pointer(part), named::typeOf(part).getNumElements(),
             spmd::peerOf(task, verb, 0), stages);
  }
  out.line("collectives.mark({0}, {1} + buffer);", group, firstMark);
  out.close();
}

/// Prints `turns`, and where each stage's begin among them.
void printTimetable(spmd::PipelineOp pipeline, CodeWriter& out) {
  SmallVector<size_t> begins{0};
  out.open("static const Turn turns[] =");
  for (const size_t stage : llvm::seq(pipeline.getNumStages())) {
    const std::vector<Turn> turns = pipeline.getTurns(stage);
    out.line("// Stage {0}", stage);
    for (ArrayRef<Turn> rest = turns; !rest.empty();
         rest = rest.drop_front(std::min(kTurnsInLine, rest.size()))) {
      out.line("{0},", commaSeparated(rest.take_front(kTurnsInLine), describeTurn));
    }
    begins.push_back(begins.back() + turns.size());
  }
  out.close("};");
  out.line("static const int64_t begins[] = {0};", braced(begins));
}

}  // namespace

std::string turnsOf(named::ScanOp scan) {
  if (!scan.getUnpadded()) return std::to_string(scan.getSize());
  return llvm::formatv("layers_in_chunk({0} - (chunk * {1} + stage) * {2}, {2})",
                       *scan.getUnpadded(),
                       scan->getParentOfType<spmd::PipelineOp>().getNumStages(), scan.getSize());
}

std::string lastTurnOf(named::ScanOp scan) {
  return scan.getUnpadded() ? turnsOf(scan) + " - 1" : std::to_string(scan.getSize() - 1);
}

void printPipelineLoop(spmd::PipelineOp pipeline, Description& description, CodeWriter& out,
                       function_ref<void(Block&)> printTask) {
  if (pipeline.getAxes().empty()) {
    out.open("for (int64_t microbatch = 0; microbatch < {0}; ++microbatch)",
             pipeline.getMicrobatches());
    printTask(*cast<spmd::TaskOp>(pipeline.getBody()->front()).getBody());
    out.close();
    return out.write("collectives.wait();");
  }
  const size_t group = description.group(spmd::axesOf(pipeline));
  out.open("/* A pipeline of {0} stages. */", pipeline.getNumStages());
  out.line("enum Verb {{ {0} };", llvm::join(std::begin(kVerbs), std::end(kVerbs), ", "));
  out.write(
      "struct Turn { Verb verb; int segment, microbatch, chunk, kept, buffer, next_buffer; };");
  out.line("const int stage = device.index({0});", group);
  out.open("const auto take = [&](const Turn& turn)");
  out.write(
      "[[maybe_unused]] const int64_t microbatch = turn.microbatch, chunk = turn.chunk, "
      "kept = turn.kept, buffer = turn.buffer, next_buffer = turn.next_buffer;");
  // A slot's mark follows its last transfer. A turn waits only for the slots that it uses.
  std::map<int64_t, int64_t> firstMarks;
  for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
    if (task.getSegment() % 2 == 1 && task.getVerb() == Turn::Run)
      firstMarks[task.getSegment()] = description.addMarks(task.getNumParts(spmd::Index::buffer));
  }
  for (spmd::TaskOp task : pipeline.getOps<spmd::TaskOp>()) {
    const auto segment = static_cast<int32_t>(task.getSegment());
    out.open("if (turn.verb == {0} && turn.segment == {1})", kVerbs[task.getVerb()], segment);
    if (task.getNumParts(spmd::Index::buffer) != 0)
      out.line("collectives.wait_for({0} + buffer);", firstMarks[spmd::carrierOf(segment)]);
    if (task.getNumParts(spmd::Index::next_buffer) != 0)
      out.line("collectives.wait_for({0} + next_buffer);", firstMarks[segment + 1]);
    printTask(*task.getBody());
    out.close();
    if (segment % 2 == 0 || task.getVerb() != Turn::Run ||
        task.getNumParts(spmd::Index::buffer) == 0)
      continue;
    printTransfer(task, Turn::Send, group, firstMarks[segment], out);
    printTransfer(task, Turn::Receive, group, firstMarks[segment], out);
  }
  out.close("};");
  printTimetable(pipeline, out);
  out.write("for (int64_t i = begins[stage]; i < begins[stage + 1]; ++i) take(turns[i]);");
  out.write("collectives.wait();");
  out.close();
}

}  // namespace meshc
