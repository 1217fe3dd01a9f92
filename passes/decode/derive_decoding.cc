#include "ir/named/generation.h"
#include "passes/decode/caches.h"
#include "passes/decode/choices.h"
#include "passes/decode/step_builder.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_DERIVEDECODING
#include "passes/passes.h.inc"

namespace {

class DecodingDeriver {
 public:
  explicit DecodingDeriver(GenerateOp generate)
      : generate(generate),
        program(programAround(generate)),
        symbols(program),
        model(generate),
        length(lengthOf(generate.getTokens())),
        logits{generate.getLogits(), length.name, nullptr, model.rows},
        history{generate.getTokens(), nullptr, length.name, model.rows} {}

  LogicalResult run() {
    DecodingPlan greedy(model, Sequence::generated), penalized(model, Sequence::generated),
        prefill(model, model.prompted());
    if (failed(greedy.require(logits)) || failed(penalized.require(logits)) ||
        failed(penalized.require(history)) || failed(prefill.fillCaches())) {
      return failure();
    }
    const int64_t written = declareCaches(model, symbols);
    const auto beams = static_cast<int64_t>(generate.getBeams());
    if (beams > 1) {
      addFunction(kDecodeFunction, penalized, beams, [&](StepBuilder& step, NewTokens& tokens) {
        scoreContinuations(step[logits], step[history], tokens);
      });
    } else {
      addFunction(kDecodeFunction, greedy, 1, [&](StepBuilder& step, NewTokens& tokens) {
        chooseGreedily(step[logits], tokens);
      });
      addFunction(kSampleFunction, penalized, 1, [&](StepBuilder& step, NewTokens& tokens) {
        chooseAtRandom(step[logits], step[history], tokens);
      });
    }
    addPrefills(prefill);
    describe(written);
    letCachesFollowLength();
    generate->getParentOp()->erase();
    return success();
  }

 private:
  /// Without `choose`, it only fills the caches.
  void addFunction(StringRef name, const DecodingPlan& plan, int64_t count,
                   function_ref<void(StepBuilder&, NewTokens&)> choose) {
    named::Builder b(generate->getParentOp());
    b.setInsertionPointToEnd(program.getBody());
    auto function = FunctionOp::create(b, TypeRange(), {},
                                       FunctionOp::Properties{.sym_name = b.getStringAttr(name)});
    b.setInsertionPointToEnd(&function.getRegion().emplaceBlock());
    b.setLoc(prompt().getLoc());
    NewTokens tokens(b, model, count, /*isPrompt=*/!choose, symbols);
    StepBuilder step(b, model, plan, tokens);
    if (choose) choose(step, tokens);
  }

  Value prompt() { return generate.getSource() ? generate.getSource() : generate.getTokens(); }

  /// A prompt takes as many of its device's rows as it needs. An encoder must see a whole source in
  /// one call. A recurrence takes one token of each prompt. Shorter prompts get smaller functions.
  void addPrefills(const DecodingPlan& plan) {
    const Layout layout = layoutOf(program);
    const Dimension batch = model.rows.getDims().back();
    const int64_t rows =
        llvm::divideCeilSigned(batch.size, layout.ways(layout.axesOf(batch.name.getValue())));
    const int64_t worthwhile = std::max<int64_t>(targetOf(program).getPrefillTokens(), 1),
                  longest = lengthOf(prompt()).size;
    int64_t tokens = generate.getSource() ? longest : std::min(worthwhile, rows * longest);
    if (model.isSequential && !generate.getSource()) tokens = 1;
    for (const StringRef name : kPrefillFunctions) {
      const int64_t count = std::min(llvm::divideCeilSigned(tokens, rows), longest);
      addFunction(name, plan, count, nullptr);
      tokens /= 4;
      if (tokens < worthwhile / 4 || count == 1 || model.readsPadding) break;
    }
  }

  void describe(int64_t written) {
    mlir::Builder b(program.getContext());
    auto field = [&](StringRef name, int64_t value) {
      return b.getNamedAttr(name, b.getI64IntegerAttr(value));
    };
    auto nameOf = [&](Value ids) { return lengthOf(ids).name; };
    auto input = prompt().getDefiningOp<InputOp>();
    const int64_t vocab = sizeAlong(generate.getLogits(), generate.getVocabAttr());
    program.setDecodingAttr(b.getDictionaryAttr(
        {field("beams", static_cast<int64_t>(generate.getBeams())),
         field("most_stop_ids", kMostStopIds), field("vocab", vocab),
         field("prompt_vocab", input ? static_cast<int64_t>(input.getIndexedSize()) : vocab),
         field("length", length.size),
         field("source_length", generate.getSource() ? lengthOf(prompt()).size : 0),
         field("start", static_cast<int64_t>(generate.getStart())),
         field("padding", static_cast<int64_t>(generate.getPadding())),
         field("reads_padding", model.readsPadding ? 1 : 0), field("most_positions", written),
         b.getNamedAttr("length_name", length.name),
         b.getNamedAttr("source_length_name", nameOf(prompt()))}));
  }

  /// A step has no length, so a rule for it splits what has taken its place.
  void letCachesFollowLength() {
    NamedAttrList follows(program.getFollowsAttr());
    const StringAttr leader = lengthOf(prompt()).name;
    for (const auto& [key, cache] : model.caches) {
      const StringAttr keys = cache->entries.name;
      if (cache->attention && keys != leader && !follows.get(keys)) follows.set(keys, leader);
    }
    program.setFollowsAttr(follows.getDictionary(program.getContext()));
  }

  GenerateOp generate;
  ProgramOp program;
  SymbolTable symbols;
  DecodedModel model;
  Dimension length;
  Demand logits, history;
};

struct DeriveDecodingPass : impl::DeriveDecodingBase<DeriveDecodingPass> {
  void runOnOperation() override {
    const auto generates = getOperation().getMainFunction().getOps<GenerateOp>();
    if (generates.empty()) return markAllAnalysesPreserved();
    if (failed(DecodingDeriver(*generates.begin()).run())) signalPassFailure();
  }
};

}  // namespace
}  // namespace meshc
