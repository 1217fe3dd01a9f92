// State that a training step changes, and no optimizer trains. The update makes the assignments, so
// that a step that is skipped makes none.

#include "ir/dsl/state.h"

#include "ir/dsl/fine_tuning.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

Recorder::State& stateBehind(Recorder& r, Tensor tensor, const char* caller) {
  const Value value = r.value(tensor);
  const auto found = std::ranges::find(r.states, value, &Recorder::State::part);
  if (found == r.states.end())
    r.fail("{0} takes a result of m.state itself, and no parameter or other tensor", caller);
  return *found;
}

}  // namespace

Tensor Model::state(const std::string& name, const Shape& shape, Initializer initializer,
                    Where where) {
  Recorder& r = Recorder::at(where);
  std::vector<Shape> axes;
  for (const Dim& dim : shape) axes.push_back({dim});
  ReadOp read = r.declareParameter(name, {}, axes, initializer, VariableKind::model_state);
  VariableOp variable = read.lookUpVariable(*r.symbols);
  if (!variable.getCopy()) freezeState(r, variable);
  const Tensor part = r.partOf(read);
  r.states.push_back({variable, read, r.value(part)});
  return part;
}

bool Model::is_training() { return Recorder::current().drops(); }

bool Model::updates(Tensor state, Where where) {
  return !stateBehind(Recorder::at(where), state, "updates").variable.getBase() && is_training();
}

void Model::assign(Tensor state, Tensor value, Where where) {
  Recorder& r = Recorder::at(where);
  Recorder::State& own = stateBehind(r, state, "assign");
  const llvm::StringRef name = own.variable.getStoredName();
  for (mlir::Operation* open : r.openBlocks()) {
    if (open == r.stack && own.variable.getStacked()) continue;
    r.fail("the state '{0}' takes one value in a step, but is assigned inside a {1}; {2}", name,
           wordForBlock(open),
           open == r.stack ? "declare it there too, or carry the value out"
                           : "assign it, or apply its layer, outside");
  }
  const Expr next = r.value(value, DType::f32, "a state's value");
  r.checkMeeting(dimsOf(own.part), dimsOf(next));
  if (!covers(dimsOf(own.part), dimsOf(next))) {
    r.fail("the state '{0}' is {1}, but its new value is {2}; reduce that with mean or sum", name,
           r.describe(dimsOf(own.part)), r.describe(dimsOf(next)));
  }
  if (r.usesInitialWeights) return;
  if (std::exchange(own.isAssigned, true))
    r.fail("the state '{0}' is assigned twice; combine the values and assign it once", name);
  // An op of its own keeps a parameter that is assigned as it is from being sharded in the update.
  if (updates(state, where))
    own.next = apply<StopGradientOp>(named::broadcast(next, dimsOf(own.part)));
}

llvm::SmallVector<Recorder::State*> statesAssignedIn(Recorder& r, ScanOp stack) {
  return llvm::filter_to_vector(llvm::make_pointer_range(r.states), [&](Recorder::State* state) {
    return state->next && state->next.getParentBlock() == stack.getBody();
  });
}

}  // namespace meshc
