#include "tools/import/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "runtime/base/error.h"
#include "tools/import/aten/array.h"
#include "tools/import/aten/translate.h"
#include "tools/import/print/model.h"
#include "tools/import/recover/passes.h"

namespace meshc::importer {
namespace {

std::unique_ptr<Graph> simplified_graph(const Archive& archive, const ExportedProgram& program,
                                        bool marks_batch) {
  std::unique_ptr<Graph> graph = translate(archive, program, marks_batch);
  recover_routing(*graph);
  find_batch(*graph);
  factor(*graph);
  // Predictions are written example by example, so other tensors have no place.
  std::erase_if(graph->roots, [&](const Node* root) {
    return root->op == Op::output && !root->consumed.empty() &&
           std::ranges::none_of(root->consumed, [&](Letter l) { return graph->is_batch(l); });
  });
  simplify(*graph);
  return graph;
}

/// Whether every op treats the marked batch as it would one of any size.
bool keeps_batch_whole(const Graph& graph) {
  static const std::set<Op> kByPosition{
      Op::select, Op::slice, Op::pad,   Op::concat,    Op::reshape, Op::gather,    Op::along,
      Op::conv,   Op::pool,  Op::top_k, Op::attention, Op::grouped, Op::recurrence};
  return std::ranges::none_of(graph.live(), [&](const Node* node) {
    return std::ranges::any_of(node->all_letters(), [&](Letter letter) {
      if (graph.size(letter) == 0 || graph.size(letter) % kMarkedBatch != 0) return false;
      return !graph.is_batch(letter) || node->op == Op::unsupported ||
             (kByPosition.contains(node->op) && has(node->consumed, letter));
    });
  });
}

std::unique_ptr<Graph> graph_of(const Archive& archive, const ExportedProgram& program) {
  const auto first = program.inputs.empty() ? program.graph.tensors.end()
                                            : program.graph.tensors.find(program.inputs[0].value);
  if (first != program.graph.tensors.end() && !first->second.sizes.empty() &&
      first->second.sizes[0] == 1) {
    try {
      if (auto graph = simplified_graph(archive, program, /*marks_batch=*/true);
          keeps_batch_whole(*graph))
        return graph;
    } catch (const Misfit&) {  // NOLINT(bugprone-empty-catch): the batch then stays 1.
    }
  }
  return simplified_graph(archive, program, /*marks_batch=*/false);
}

std::vector<UnsupportedOp> unsupported_in(const Graph& graph) {
  constexpr int64_t kMostPicks = 256;
  std::vector<UnsupportedOp> found;
  std::map<std::string, size_t> places;
  for (const Node* node : graph.live()) {
    std::string what = node->op == Op::unsupported ? node->name : "";
    if (node->op == Op::grouped)
      what = "a grouped product, whose rows are not sorted by their groups and put back";
    if (node->op == Op::top_k && graph.size(node->produced[0]) > kMostPicks)
      what = "a sort of over 256 entries";
    if (what.empty()) continue;
    const auto [place, is_new] = places.try_emplace(what + node->origin->describe(), found.size());
    if (is_new) found.push_back({what, *node->origin});
    ++found[place->second].count;
  }
  return found;
}

void note_contents(const Graph& graph, const ExportedProgram& program, ImportedModel& model) {
  std::set<std::string> read, inputs;
  for (const Node* node : graph.live()) {
    model.has_loss |= node->op == Op::minimize;
    model.draws_random |= node->op == Op::random;
    read.insert(node->stored);
    if (node->op == Op::input) inputs.insert(node->name);
    if (node->op == Op::input && batch_axis(*node) > 0) {
      model.moved_axes[node->name] = batch_axis(*node);
      model.notes.push_back(
          fmt::format("data must hold {0} with its examples first, as {0}.movedim({1}, 0) has them",
                      node->name, batch_axis(*node)));
    }
    if (node->op == Op::state) model.states.insert(node->stored);
    if (node->op != Op::layer) continue;
    for (const char* part : {".weight", ".bias"}) read.insert(node->stored + part);
    for (const char* part : {".running_mean", ".running_var", ".num_batches_tracked"})
      model.states.insert(node->stored + part);
  }
  for (const Port& input : program.inputs) {
    if (inputs.contains(input.name)) continue;
    model.notes.push_back(
        "the model leaves out the input " + input.name +
        ", which no result reads; if it was the very same tensor as another, export a clone");
  }
  std::vector<std::string> unread;
  for (const Stored& stored : program.stored) {
    if (stored.kind == Stored::Kind::parameter && !read.contains(stored.name))
      unread.push_back(stored.name);
    if (stored.name.find("{}") != std::string::npos || stored.name.empty())
      throw runtime::Error("meshc cannot store a tensor under the name '" + stored.name +
                           "'; rename it");
  }
  if (!unread.empty()) {
    model.notes.push_back(fmt::format(
        "the model leaves out {}{}, which no result reads", unread[0],
        unread.size() > 1 ? fmt::format(" and {} more parameters", unread.size() - 1) : ""));
  }
  if (!model.has_loss)
    model.notes.emplace_back(
        "no result is a scalar, so the model has no loss; build it with --for predict or generate");
}

ImportedModel model_of(Graph& graph, const ExportedProgram& program, Printing printing) {
  ImportedModel model{.unsupported = unsupported_in(graph)};
  if (!model.unsupported.empty()) return model;
  note_contents(graph, program, model);
  recover_functions(graph);
  recover_attention(graph);
  std::vector<std::string> unlike;
  for (const auto& [name, layers, is_stacked] : roll_stacks(graph)) {
    if (is_stacked) model.notes.push_back(fmt::format("{} is a stack of {} layers", name, layers));
    if (!is_stacked) unlike.push_back(name);
  }
  if (!unlike.empty()) {
    model.notes.push_back(fmt::format(
        "{} is no stack, since its layers do not match op by op{}", unlike[0],
        unlike.size() > 1 ? fmt::format(", and nor are {} more lists", unlike.size() - 1) : ""));
  }
  const SizeRules rules(graph);
  const Roles roles = roles_in(graph, rules);
  std::set<std::string> tied;
  for (const Stored& stored : program.stored) {
    if (stored.aliases.empty()) continue;
    printing.aliases[stored.name] = stored.aliases;
    tied.insert(stored.name);
  }
  recover_layers(graph, tied);
  PrintedModel printed = print_model(graph, rules, roles, printing);
  model.source = std::move(printed.source);
  model.has_dropout = printed.has_dropout;
  return model;
}

}  // namespace

ImportedModel import_model(const Archive& archive, const ExportedProgram& program,
                           bool uses_python_lines) {
  try {
    const std::unique_ptr<Graph> graph = graph_of(archive, program);
    if (graph->roots.empty())
      throw runtime::Error(
          archive.path() +
          " has no result that is a scalar or has the batch; return the loss from forward");
    return model_of(*graph, program,
                    {.name = std::filesystem::path(archive.path()).stem(),
                     .uses_python_lines = uses_python_lines});
  } catch (const Misfit& misfit) {
    archive.fail_as_damaged(misfit.what());
  }
}

}  // namespace meshc::importer
