// Which of a model's tensors are generated, as it says or as its loss shows.

#include "ir/dsl/inputs.h"
#include "ir/dsl/recorder.h"
#include "ir/named/dataflow.h"
#include "ir/named/examples.h"

using mlir::Value;
using namespace meshc::named;

namespace meshc {
namespace {

mlir::Attribute roleOf(InputOp input, llvm::StringRef key) {
  return input.getRoleAttr() ? input.getRoleAttr().get(key) : nullptr;
}

/// Of an input or a tensor that has the examples' dimensions and one more.
Dimension sequenceOf(Recorder& r, Value x, llvm::StringRef what) {
  const Dims rows = exampleDims(r.function), others = without(dimsOf(x), rows);
  if (rows.empty() || !covers(dimsOf(x), rows) || others.size() != 1) {
    r.fail("the {0} are {1}, but need the inputs' batch and one more dimension", what,
           r.describe(dimsOf(x)));
  }
  return others[0];
}

/// The input and the logits of a loss that scores each token by the logits one position before it.
std::optional<Recorder::Generated> nextTokenLoss(Recorder& r) {
  if (!r.loss) return std::nullopt;
  const llvm::DenseSet<Value> read = withSources(r.loss);
  std::vector<Recorder::Generated> found;
  for (InputOp labels : r.function.getOps<InputOp>()) {
    const auto inputs = r.function.getOps<InputOp>();
    const auto tokens =
        llvm::find_if(inputs, [&](InputOp op) { return op.getName() == labels.getRepeats(); });
    if (tokens == inputs.end()) continue;
    const llvm::DenseSet<Value> labelled = withDependents(labels.getResult());
    const auto shifts = llvm::filter_to_vector(r.function.getOps<ShiftOp>(), [&](ShiftOp op) {
      return labelled.contains(op) && read.contains(op);
    });
    if (shifts.size() != 1 || ShiftOp(shifts[0]).getOffsetAttr().getInt() != -1) continue;
    for (LogSumExpOp normalizer : r.function.getOps<LogSumExpOp>()) {
      const Dims classes = without(dimsOf(normalizer.getX()), dimsOf(normalizer));
      if (read.contains(normalizer) && sameSet(dimsOf(normalizer), dimsOf(labels)) &&
          classes.size() == 1 && classes[0].name == labels.getIndexedAttr()) {
        found.push_back({.tokens = *tokens, .logits = normalizer.getX()});
      }
    }
  }
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

/// The input that tells the tokens of `prompt` from its padding, if there is one.
Value maskOf(Recorder& r, Value prompt) {
  for (InputOp input : r.function.getOps<InputOp>()) {
    const bool isMask =
        input.getName() == "attention_mask" || roleOf(input, "part") == r.b.getStringAttr("mask");
    if (isMask && !typeOf(input).isFloat() && sameSet(dimsOf(input), dimsOf(prompt))) return input;
  }
  return {};
}

}  // namespace

void Model::generate(const Generation& generation, Where where) {
  Recorder& r = Recorder::at(where);
  r.requireOutside("generate is called", "carry the logits out of it");
  if (r.generated) r.fail("generate is called twice; a model generates one sequence");
  Value tokens = r.value(generation.tokens, DType::i32, "the tokens");
  if (const InputOp input = inputBehind(tokens)) tokens = InputOp(input);
  sequenceOf(r, tokens, "tokens");
  const Value logits = r.value(generation.logits, DType::f32, "the logits");
  if (!covers(dimsOf(logits), dimsOf(tokens)) ||
      dimsOf(logits).size() != dimsOf(tokens).size() + 1) {
    r.fail("the logits are {0}, but need the tokens' dimensions, {1}, and the vocabulary",
           r.describe(dimsOf(logits)), r.describe(dimsOf(tokens)));
  }
  InputOp source;
  if (generation.source.defined()) {
    source = inputBehind(r.value(generation.source, DType::i32, "the source"));
    if (!source || source.getResult() == tokens)
      r.fail("the source must be an input, and not the tokens");
    sequenceOf(r, source, "source's ids");
  }
  r.generated = {tokens, logits, source ? source.getResult() : Value(), generation.start,
                 r.b.getLoc()};
}

void Recorder::recordGeneration() {
  if (settings.packs) fail("each prompt has a row of its own; drop --pack");
  if (!generated) generated = nextTokenLoss(*this);
  if (!generated) {
    fail(
        "the model does not say what it generates: call m.generate({{.tokens = ids, .logits = "
        "logits})");
  }
  const auto [tokens, logits, source, start, location] = *generated;
  b.setLoc(location.value_or(logits.getLoc()));
  sequenceOf(*this, tokens, "tokens");
  const Dimension vocab = without(dimsOf(logits), dimsOf(tokens))[0];
  if (source && (start < 0 || start >= vocab.size))
    fail("the start token is {0}, but the vocabulary has {1} tokens", start, vocab.size);
  if (settings.beams > 1 &&
      (2 * settings.beams > vocab.size || settings.beams * vocab.size > kMaxDimensionSize / 2)) {
    fail("{0} beams are too many for a vocabulary of {1}; lower --beams", settings.beams,
         vocab.size);
  }
  const auto padding = llvm::cast_if_present<mlir::FloatAttr>(
      source ? roleOf(source.getDefiningOp<InputOp>(), "padding") : nullptr);
  GenerateOp::create(b, tokens, logits, source, maskOf(*this, source ? source : tokens),
                     vocab.name.getValue(), settings.beams, start,
                     padding ? static_cast<int64_t>(padding.getValueAsDouble()) : 0);
}

}  // namespace meshc
