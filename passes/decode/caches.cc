#include "passes/decode/caches.h"

#include "passes/common/microbatches.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

void chooseRings(Cache& cache, int64_t written) {
  const Demand& first = cache.form();
  const int64_t length = cache.length();
  for (const int64_t reach : cache.reach) cache.rings.push_back(std::min(reach + written, length));
  if (cache.rings.empty()) cache.rings = {length};
  // A stage holds the rings of its own layers, and all stages have one plan for their memory.
  Operation* loop = cache.site.getParentBlock()->getParentOp();
  if (llvm::all_equal(cache.rings) || !stageAxesOf(loop, layoutOf(loop)).empty())
    cache.rings = {*llvm::max_element(cache.rings)};
  cache.entries = {
      cache.attention ? first.position : StringAttr::get(loop->getContext(), kCachedPositions),
      llvm::sum_of(cache.rings)};
}

void chooseTypes(DecodedModel& model, Cache& cache) {
  MLIRContext* context = cache.site.getContext();
  const Dimension beams{
      StringAttr::get(context, kCachedBeams),
      cache.sequence == Sequence::generated ? static_cast<int64_t>(model.generate.getBeams()) : 1};
  auto entryOf = [](const Demand& kept) {
    return without(replace(dimsOf(kept.value), kept.position, {}), kept.rows.getDims());
  };
  const Dims slots = join(model.rows.getDims(), beams);
  AttentionOp op = cache.attention;
  if (!op) {
    const Demand& kept = cache.form();
    cache.types = {typeOf(kept.value).withDims(join(join(slots, cache.entries), entryOf(kept)))};
    return;
  }
  const Dimension depth = *lookUp(dimsOf(op.getK()), op.getDepthDimAttr()),
                  valueDepth = *lookUp(dimsOf(op.getV()), op.getValueDimAttr());
  const Dims heads = unite(without(entryOf(cache.contents[0]), depth),
                           without(entryOf(cache.contents[1]), valueDepth));
  const Type element = floatType(context, programAround(op).getPrecision());
  // No rule splits this name, so queries and keys are gathered along it, as in training.
  const Dimension whole{StringAttr::get(context, kKeyDepth), depth.size};
  for (const Dimension own : {whole, valueDepth})
    cache.types.push_back(NamedType::get(element, join(join(slots, heads), {cache.entries, own})));
}

}  // namespace

VariableOp declareCache(DecodedModel& model, SymbolTable& symbols, StringRef name, NamedType type,
                        Location location) {
  OpBuilder b(location.getContext());
  VariableOp::Properties properties;
  properties.setSymName(b.getStringAttr(name));
  properties.setKind(VariableKindAttr::get(b.getContext(), VariableKind::cache));
  properties.setType(TypeAttr::get(type));
  properties.setSizes(b.getDenseI64ArrayAttr(sizesOf(type.getDims())));
  auto variable = VariableOp::create(b, location, TypeRange(), {}, properties);
  symbols.insert(variable, model.generate->getParentOp()->getIterator());
  return variable;
}

int64_t declareCaches(DecodedModel& model, SymbolTable& symbols) {
  const int64_t length = lengthOf(model.generate.getTokens()).size;
  // Only a prompt is written several positions at a time. No ring grows past twice its window.
  int64_t written = model.generate.getSource() || model.isSequential
                        ? 1
                        : targetOf(model.generate).getPrefillTokens();
  for (const auto& [key, cache] : model.caches) {
    if (cache->attention && !cache->reach.empty())
      written = std::min(written, *llvm::min_element(cache->reach) + 1);
  }
  written = std::clamp<int64_t>(written, 1, length);
  for (const auto& [key, cache] : model.caches) {
    chooseRings(*cache, written);
    chooseTypes(model, *cache);
    if (cache->isScratch) continue;
    Dims turns;
    for (ScanOp scan : model.dependences.loopsAround(cache->site))
      turns.push_back(scan.getDimension());
    for (auto [i, type] : llvm::enumerate(cache->types)) {
      const Dims dims = join(cache->rings.size() == 1 ? turns : Dims(), type.getDims());
      const StringRef name = !cache->attention ? "history" : i == 0 ? "keys" : "values";
      cache->variables.push_back(
          declareCache(model, symbols, name, type.withDims(dims), cache->site.getLoc()));
    }
  }
  return written;
}

}  // namespace meshc
