#include "tools/import/aten/translate.h"

#include <algorithm>
#include <set>

#include "runtime/base/error.h"
#include "tools/import/archive/values.h"
#include "tools/import/aten/constants.h"
#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

/// A buffer that is larger has no formula that anyone would miss.
constexpr int64_t kMostFoldedEntries = int64_t{1} << 26;

const Rules& all_rules() {
  static const Rules kRules = [] {
    Rules rules;
    for (const auto family :
         {activation_rules, arithmetic_rules, attention_rules, complex_rules, convolution_rules,
          creation_rules, indexing_rules, interpolation_rules, loss_rules, movement_rules,
          normalization_rules, product_rules, recurrence_rules, reduction_rules}) {
      rules.merge(family());
    }
    return rules;
  }();
  return kRules;
}

bool only_checks(const ExportedNode& node) {
  return std::ranges::any_of(std::array{"aten._assert", "aten.sym_constrain", "profiler."},
                             [&](const char* prefix) { return node.target.starts_with(prefix); });
}

struct OpName {
  /// That of another library's op begins with the library's.
  std::string base;
  bool is_in_place = false;

  /// From "aten.add_.Tensor", "_operator.mul" or "torch.sym_float".
  explicit OpName(const std::string& target) {
    const size_t dot = target.find('.');
    const bool is_pytorchs =
        std::set<std::string>{"aten", "_operator", "torch", "math"}.contains(target.substr(0, dot));
    base = target.substr(0, target.find('.', dot + 1)).substr(is_pytorchs ? dot + 1 : 0);
    is_in_place = base.ends_with("__") ? base.starts_with("__i") : base.ends_with('_');
    if (is_in_place) base.erase(base.ends_with("__") ? 2 : base.size() - 1, 1);
  }
};

/// The very tensor, which keeps its gradient even under `no_grad`.
bool gives_its_operand(const OpName& name, const Invocation& call) {
  if (name.base == "dropout") return !call.flag("train") || call.real("p") == 0;
  return (name.base == "to" || name.base == "type_as" || name.base == "contiguous") &&
         call.keeps_memory();
}

class Translator {
 public:
  Translator(const Archive& archive, const ExportedProgram& program, bool marks_batch,
             std::set<std::string> changing)
      : archive_(archive),
        program_(program),
        marks_batch_(marks_batch),
        changing_(std::move(changing)) {
    Scope scope;
    for (const Port& port : program.inputs) scope[port.value] = holding(input(port));
    for (const Stored& stored : program.stored) {
      Memory* memory = &memories_.emplace_back([this, &stored] { return stored_array(stored); });
      memory->is_stored = true;
      for (const std::string& value : stored.values) scope[value] = memory;
    }
    run(program.graph, scope);
    for (const Port& port : program.mutations) {
      const auto stored = std::ranges::find(program.stored, port.name, &Stored::name);
      expect_fit(stored != program.stored.end());
      scope.at(stored->values[0])->write(scope.at(port.value)->read());
    }
    add_outputs(scope);
    add_assignments(scope);
  }

  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  /// The buffers that the program writes.
  std::set<std::string> written;

 private:
  Memory* holding(const Array& array) {
    return &memories_.emplace_back([array] { return array; });
  }

  Array input(const Port& port) {
    const TensorMeta& meta = program_.graph.tensors.at(port.value);
    Sizes sizes = meta.sizes;
    if (marks_batch_ && !sizes.empty() && sizes[0] == 1) sizes[0] = kMarkedBatch;
    const Letters axes = new_axes(*graph, sizes);
    if (meta.dtype.empty() || meta.is_complex)
      return unsupported("an input of a type that meshc lacks", {}, meta);
    const Term term = graph->make({.op = Op::input,
                                   .type = std::max(meta.type, Type::i32),
                                   .produced = axes,
                                   .name = port.name,
                                   .numbers = {meta.type == Type::boolean ? 1.0 : 0.0}});
    return {cast(term, meta.type), axes};
  }

  Array stored_array(const Stored& stored) {
    const TensorMeta& meta = stored.meta;
    const bool is_parameter = stored.kind == Stored::Kind::parameter;
    if (meta.dtype.empty() || (is_parameter && (meta.type != Type::f32 || meta.is_complex)))
      return unsupported("a stored tensor of a type that meshc lacks", {}, meta);
    Array array{literal(*graph, 0, meta.type), new_axes(*graph, meta.sizes)};
    if (is_parameter) {
      Call call{.op = Op::parameter,
                .type = Type::f32,
                .produced = array.real_axes(),
                .stored = stored.name};
      for (const int64_t size : meta.sizes) call.numbers.push_back(size == 1 ? 0 : 1);
      const Term term = graph->make(std::move(call));
      return array.with(meta.is_trained ? term : pointwise("stop_gradient", {term}));
    }
    for (const Letter letter : array.axes) graph->pin(letter);
    if (meta.has_values && !changing_.contains(stored.name) &&
        meta.elements() <= kMostFoldedEntries) {
      const bool is_fixed = stored.kind == Stored::Kind::constant;
      if (const auto term =
              closed_form(*graph, read_floats(archive_, stored), array.axes, meta.type, is_fixed))
        return array.with(*term);
    }
    array.term = graph->make(
        {.op = Op::state, .type = Type::f32, .produced = array.axes, .stored = stored.name});
    states_[stored.name] = array;
    for (Letter& letter : array.axes) {
      if (graph->size(letter) != 1) continue;
      array.term = select(array.term, letter, 0);
      letter = graph->new_letter(1);
    }
    return array.as(meta.type);
  }

  Array unsupported(const std::string& why, const std::vector<Array>& operands,
                    const TensorMeta& meta) {
    Call call{.op = Op::unsupported,
              .type = meta.type,
              .produced = new_axes(*graph, meta.sizes),
              .name = why};
    for (const Array& operand : operands) {
      call.operands.push_back(operand.term);
      call.consumed = united(call.consumed, operand.term.letters);
    }
    const Letters axes = call.produced;
    return {graph->make(std::move(call)), axes};
  }

  void run(const ExportedGraph& exported, Scope& scope) {
    for (const ExportedNode& node : exported.nodes) {
      for (const Argument& argument : node.arguments) {
        for (const Item& item : argument.items) {
          if (!only_checks(node) && scope.contains(item.name)) ++scope[item.name]->readers;
        }
      }
    }
    for (const ExportedNode& node : exported.nodes) {
      graph->origin = &node.origin;
      if (only_checks(node)) continue;
      try {
        run(exported, node, scope);
      } catch (const Misfit& misfit) {
        throw Misfit(node.target + " at " + node.origin.describe() + ": " + misfit.what());
      }
    }
  }

  void run(const ExportedGraph& exported, const ExportedNode& node, Scope& scope) {
    if (node.target.starts_with("higher_order.wrap_with_")) return run_region(node, scope);
    const std::optional<ExportedNode> on_parts = on_complex_parts(exported, node);
    const OpName name(on_parts ? on_parts->target : node.target);
    const Invocation call(*graph, exported, on_parts ? *on_parts : node, scope);
    std::string why = node.target;
    try {
      if (translated(name, node, call, scope)) return;
      if (on_parts) why += " of complex numbers";
    } catch (const Unsupported& unsupported) {
      why += std::string(": ") + unsupported.what();
    } catch (const Misfit&) {
      // Sizes that depend on the data are made up, and need not fit.
      if (std::ranges::none_of(exported.tensors, [](auto& x) { return x.second.depends_on_data; }))
        throw;
      why += ": its shape depends on a tensor's values";
    }
    for (size_t i = 0; i < node.results.size(); ++i) give_up(why, node, call, i, scope);
    // Such an op acts by what it writes, so it matters even if nothing reads its result.
    if (name.is_in_place || std::ranges::all_of(node.results, &std::string::empty))
      graph->roots.push_back(unsupported(why, {}, {}).term.node);
  }

  /// Under `no_grad` or `autocast`.
  void run_region(const ExportedNode& node, Scope& scope) {
    const auto body =
        std::ranges::find_if(node.arguments, [](auto& a) { return a.graph != nullptr; });
    expect_fit(body != node.arguments.end());
    const ExportedGraph& region = *body->graph;
    Scope inner;
    for (size_t i = 0; i < region.inputs.size(); ++i) {
      const size_t position = body - node.arguments.begin() + 1 + i;
      inner[region.inputs[i]] = scope.at(node.arguments.at(position).items.at(0).name);
    }
    const bool outer = stops_gradients_;
    if (node.target.find("set_grad_enabled") != std::string::npos)
      stops_gradients_ = node.arguments[0].items.at(0).number == 0;
    run(region, inner);
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (node.results[i].empty()) continue;
      Memory* memory = inner.at(region.outputs.at(i));
      const Array result = memory->read();
      const bool is_new =
          stops_gradients_ && !memory->was_written() &&
          std::ranges::none_of(region.inputs, [&](auto& name) { return inner.at(name) == memory; });
      scope[node.results[i]] =
          is_new ? holding(result.with(pointwise("stop_gradient", {result.term}))) : memory;
    }
    stops_gradients_ = outer;
  }

  bool translated(const OpName& name, const ExportedNode& node, const Invocation& call,
                  Scope& scope) {
    static const ViewRules kViews = view_rules();
    static const std::set<std::string> kMayCopy{"reshape",    "reshape_as", "flatten", "ravel",
                                                "contiguous", "to",         "type_as"};
    std::vector<Memory*> results;
    if (gives_its_operand(name, call)) {
      results.push_back(scope.at(node.arguments.at(0).items.at(0).name));
    } else if (const auto rule = kViews.find(name.base); rule != kViews.end()) {
      Memory& base = *scope.at(node.arguments.at(0).items.at(0).name);
      for (View& view : rule->second(call)) {
        const bool copies = kMayCopy.contains(name.base) && !call.keeps_memory();
        results.push_back(copies ? holding(view.read(base.read()))
                                 : &memories_.emplace_back(base, std::move(view)));
      }
    } else if (all_rules().contains(name.base)) {
      const std::vector<Array> arrays = all_rules().at(name.base)(call).arrays;
      for (size_t i = 0; i < std::min(arrays.size(), call.results()); ++i)
        results.push_back(holding(arrays[i].as(call.result(i).type)));
      if (name.is_in_place) {
        if (name.base.starts_with("complex.")) throw Unsupported("it writes to complex numbers");
        Memory* target = scope.at(node.arguments.at(0).items.at(0).name);
        target->write(stops_gradients_ ? written_unseen(target->read(), results.at(0)->read())
                                       : results.at(0)->read());
        results[0] = target;
      }
    } else {
      return false;
    }
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (i >= results.size()) {
        give_up(node.target + ": more than its first result is read", node, call, i, scope);
      } else if (call.result(i).dtype.empty()) {
        throw Unsupported("its result has a type that meshc lacks");
      } else {
        check_sizes(results[i]->read().sizes(), call.result(i));
        scope[node.results[i]] = results[i];
      }
    }
    return true;
  }

  void check_sizes(Sizes sizes, const TensorMeta& meta) const {
    const auto host =
        std::ranges::find_if(sizes, [](int64_t n) { return n > 0 && n % kMarkedBatch == 0; });
    if (marks_batch_ && host != sizes.end()) *host /= kMarkedBatch;
    if (sizes != meta.sizes) throw Unsupported("its shape is not the one that PyTorch found");
  }

  void give_up(const std::string& why, const ExportedNode& node, const Invocation& call,
               size_t position, Scope& scope) {
    if (node.results[position].empty()) return;
    std::vector<Array> operands;
    for (const Argument& argument : node.arguments) {
      for (const Item& item : argument.items) {
        if (!item.name.empty()) operands.push_back(scope.at(item.name)->read());
      }
    }
    scope[node.results[position]] = holding(unsupported(why, operands, call.result(position)));
  }

  /// Of the scalars: the one named so, or else the first that has a gradient. meshc_export.py
  /// chooses alike.
  const Port* find_loss(Scope& scope) const {
    const Port* loss = nullptr;
    std::array<bool, 3> best{};
    for (const Port& port : program_.outputs) {
      const Array array = scope.at(port.value)->read();
      const std::array merits{port.name == "loss", array.term->is_learned, array.rank() == 0};
      const bool is_scalar = std::ranges::count(array.sizes(), 1) == array.rank();
      if (is_scalar && array.type() == Type::f32 && (loss == nullptr || merits > best))
        loss = &port, best = merits;
    }
    return loss;
  }

  void add_outputs(Scope& scope) {
    const Port* loss = find_loss(scope);
    for (const Port& port : program_.outputs) {
      const Array array = scope.at(port.value)->read();
      const bool is_scalar = std::ranges::count(array.sizes(), 1) == array.rank();
      const Array value = is_scalar ? reshaped(array, {}).as(Type::f32)
                                    : array.as(std::max(array.type(), Type::i32));
      const Op op = &port == loss ? Op::minimize : Op::output;
      graph->roots.push_back(
          graph->make({op, value.type(), {value.term}, value.axes, {}, port.name}).node);
    }
  }

  void add_assignments(Scope& scope) {
    std::set<std::string> counters;
    for (const Node* node : graph->live()) {
      if (node->op == Op::layer) counters.insert(node->stored + ".num_batches_tracked");
    }
    for (const Stored& stored : program_.stored) {
      Memory& memory = *scope.at(stored.values[0]);
      if (!memory.was_written() || counters.contains(stored.name)) continue;
      if (stored.kind == Stored::Kind::parameter) {
        graph->roots.push_back(
            unsupported("a write to the parameter " + stored.name, {}, {}).term.node);
        continue;
      }
      written.insert(stored.name);
      if (!states_.contains(stored.name)) continue;
      const Array& state = states_.at(stored.name);
      Term next = memory.read().at(state.axes);
      if (next.is(Op::pointwise, "if_training")) next = next.open().operands[0];
      next = cast(next, Type::f32);
      graph->roots.push_back(
          graph->make({Op::assign, Type::f32, {state.term, next}, state.axes}).node);
    }
  }

  const Archive& archive_;
  const ExportedProgram& program_;
  bool marks_batch_, stops_gradients_ = false;
  std::set<std::string> changing_;
  std::deque<Memory> memories_;
  std::map<std::string, Array> states_;
};

}  // namespace

std::unique_ptr<Graph> translate(const Archive& archive, const ExportedProgram& program,
                                 bool marks_batch) {
  try {
    Translator first(archive, program, marks_batch, {});
    if (first.written.empty()) return std::move(first.graph);
    // Only now is it known which buffers are no constants.
    return std::move(Translator(archive, program, marks_batch, first.written).graph);
  } catch (const std::out_of_range&) {
    throw Misfit("an op reads a value, an argument or an axis that does not exist");
  }
}

}  // namespace meshc::importer
