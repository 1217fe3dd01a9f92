// How a model's inputs are made from data: the attribute `role`, which the runtime carries out.

#include <cmath>

#include "ir/dsl/inputs.h"
#include "ir/dsl/recorder.h"

using namespace meshc::named;
using llvm::StringRef;

namespace meshc {
namespace {

void setKey(InputOp op, StringRef key, mlir::Attribute value) {
  op.setRoleAttr(withEntry(op.getRoleAttr(), key, value));
}

bool hasKey(InputOp op, StringRef key) {
  return op.getRoleAttr() && op.getRoleAttr().contains(key);
}

DimsRef rowOf(InputOp op) { return dimsOf(op).drop_front(op.getExampleRank()); }

InputOp inputWithRows(Recorder& r, Tensor tensor, StringRef what) {
  InputOp op = tensor.defined() ? inputBehind(r.value(tensor)) : nullptr;
  if (!op || op.getExampleRank() == 0) {
    r.fail("for {0}, give a result of m.input or m.labels that has the dimension batch", what);
  }
  return op;
}

/// Gives inputs their parts in one task.
class Task {
 public:
  Task(Recorder& r, StringRef name, Tensor tokens) : r(r), name(name) {
    if (llvm::any_of(r.function.getOps<InputOp>(), [](InputOp op) { return hasKey(op, "task"); })) {
      r.fail("the model already says how its inputs are made; call only one m.from_ function");
    }
    first = ids(tokens, "tokens", false, 1);
  }

  InputOp ids(Tensor tensor, StringRef part, bool areLabels, size_t rank) {
    InputOp op = add(tensor, part, rank);
    if (typeOf(op).isFloat() || op.getLabel() != areLabels) {
      r.fail("'{0}' stands for the {1}, so declare it with {2}", op.getName(), part,
             areLabels ? "m.labels" : "m.input and the dimension that it indexes");
    }
    return op;
  }

  InputOp add(Tensor tensor, StringRef part, size_t rank) {
    InputOp op = inputWithRows(r, tensor, "the " + part.str());
    if (hasKey(op, "task")) r.fail("'{0}' is given twice; declare another input", op.getName());
    if (rowOf(op).size() != rank) {
      r.fail("'{0}' stands for the {1}, so it needs {2} dimension beside the batch, not {3}",
             op.getName(), part, rank == 0 ? "no" : "one", r.describe(rowOf(op)));
    }
    setKey(op, "task", r.b.getStringAttr(name));
    setKey(op, "part", r.b.getStringAttr(part));
    return op;
  }

  void alongTokens(InputOp op) {
    if (rowOf(op)[0].size == rowOf(first)[0].size) return;
    r.fail("'{0}' has rows of {1}, but '{2}' has {3}; give both the same", op.getName(),
           r.describe(rowOf(op)), first.getName(), r.describe(rowOf(first)));
  }

  void setNoise(double noise, double span) {
    if (!(noise > 0 && noise < 1)) r.fail("noise must lie between 0 and 1, not at {0}", noise);
    if (!(span >= 1 && std::isfinite(span))) r.fail("span must be 1 or more, not {0}", span);
    setKey(first, "noise", r.b.getF64FloatAttr(noise));
    setKey(first, "span", r.b.getF64FloatAttr(span));
  }

  Recorder& r;
  StringRef name;
  InputOp first;
};

}  // namespace

void Model::allow_ids(Tensor input, int32_t low, int32_t high, Where where) {
  Recorder& r = Recorder::at(where);
  InputOp op = inputBehind(r.value(input, DType::i32, "the input of allow_ids"));
  if (!op || low > high) r.fail("allow_ids takes an input, and a range from low to high");
  // Readers give the least integer for one that does not fit.
  setKey(op, "more_from", r.b.getF64FloatAttr(std::max(low, -INT32_MAX)));
  setKey(op, "more_to", r.b.getF64FloatAttr(high + 1.0));
}

void Model::limit_values(Tensor input, float least, float most, const std::string& remedy,
                         Where where) {
  Recorder& r = Recorder::at(where);
  InputOp op = inputBehind(r.value(input, DType::f32, "the input of limit_values"));
  if (!op || !std::isfinite(least) || !std::isfinite(most) || least > most || remedy.empty())
    r.fail("limit_values takes an input, a finite range, and the remedy for values outside it");
  setKey(op, "least", r.b.getF32FloatAttr(least));
  setKey(op, "most", r.b.getF32FloatAttr(most));
  setKey(op, "remedy", r.b.getStringAttr(remedy));
}

void Model::pad_rows(Tensor input, double value, Where where) {
  Recorder& r = Recorder::at(where);
  InputOp op = inputWithRows(r, input, "pad_rows");
  const bool isId = value >= 0 && value < op.getIndexedSize() && value == std::floor(value);
  if (typeOf(op).isFloat() ? !std::isfinite(static_cast<float>(value)) : !isId) {
    r.fail("'{0}' cannot hold {1}, so pad its rows with another value", op.getName(), value);
  }
  setKey(op, "padding", r.b.getF64FloatAttr(value));
}

void Model::from_documents(Tensor tokens, Tensor labels, Where where) {
  Task task(Recorder::at(where), "documents", tokens);
  InputOp repeated = task.ids(labels, "labels", true, 1);
  if (repeated.getRepeats() != task.first.getName()) {
    task.r.fail("the labels '{0}' must repeat '{1}'; give m.labels that input", repeated.getName(),
                task.first.getName());
  }
}

bool Model::is_packed() { return Recorder::current().settings.packs; }

Tensor Model::positions(Tensor tokens, Where where) {
  Recorder& r = Recorder::at(where);
  InputOp op = inputWithRows(r, tokens, "positions");
  const auto task = hasKey(op, "task") ? op.getRoleAttr().getAs<mlir::StringAttr>("task") : nullptr;
  if (!task || (task != "documents" && task != "sentence_pairs"))
    r.fail("positions takes the tokens that m.from_documents or m.from_sentence_pairs was given");
  const Dim length{rowOf(op)[0].name.str(), rowOf(op)[0].size};
  r.readsPositions = true;
  if (!is_packed()) return iota(length, where);
  const Tensor positions = input("position_ids", tokens.shape(where), length, where);
  InputOp own = inputBehind(r.value(positions));
  setKey(own, "task", task);
  setKey(own, "part", r.b.getStringAttr("positions"));
  return positions;
}

void Model::from_sentence_pairs(const SentencePairs& inputs, Where where) {
  Task task(Recorder::at(where), "sentence_pairs", inputs.tokens);
  task.alongTokens(task.ids(inputs.mask, "mask", false, 1));
  task.alongTokens(task.ids(inputs.segments, "segments", false, 1));
  task.alongTokens(task.ids(inputs.labels, "labels", true, 1));
  InputOp isRandom = task.ids(inputs.is_random, "is_random", true, is_packed() ? 1 : 0);
  if (is_packed()) task.alongTokens(isRandom);
  task.setNoise(inputs.noise, 1);
}

void Model::from_corrupted_spans(const CorruptedSpans& inputs, Where where) {
  Task task(Recorder::at(where), "corrupted_spans", inputs.tokens);
  task.alongTokens(task.ids(inputs.mask, "mask", false, 1));
  task.ids(inputs.labels, "labels", true, 1);
  task.setNoise(inputs.noise, inputs.span);
}

bool Model::has_tag(const Feature& feature, const std::string& tag) {
  const auto& tags = Recorder::current().settings.tags;
  return tags.contains(feature.name) && llvm::is_contained(tags.at(feature.name), tag);
}

void Model::from_events(Tensor items, Tensor next, const std::vector<Tensor>& features,
                        Where where) {
  Task task(Recorder::at(where), "events", items);
  if (task.first.getIndexedSize() < 2) {
    task.r.fail("id 0 is padding, so {0} must be 2 or more", task.first.getIndexed());
  }
  task.alongTokens(task.ids(next, "labels", true, 1));
  for (const Tensor& feature : features) task.alongTokens(task.add(feature, "feature", 1));
}

}  // namespace meshc
