#include "passes/decode/new_tokens.h"

#include "passes/decode/caches.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

Expr NewTokens::input(named::Builder& b, StringRef name, Type element, DimsRef own) const {
  const Dims all = join(rows, own);
  InputOp::Properties properties;
  properties.setName(b.getStringAttr(name));
  properties.setSizes(b.getDenseI64ArrayAttr(sizesOf(all)));
  properties.setExampleRank(b.getI64IntegerAttr(std::ssize(rows)));
  return b(InputOp::create(b, TypeRange{NamedType::get(element, all)}, {}, properties));
}

NewTokens::NewTokens(named::Builder& b, DecodedModel& model, int64_t count, bool isPrompt,
                     SymbolTable& symbols)
    : rows(model.rows.getDims()),
      token{b.getStringAttr(kNewTokens), count},
      dims(join(rows, token)) {
  const Type i32 = b.getI32Type();
  ids = input(b, "ids", i32, token);
  // Inputs are zero in padding rows, so the runtime counts positions from 1.
  places = input(b, "lengths", i32, token) + -1;
  positions = named::apply<MaxOp>(b(places), b.constant(0, i32));
  if (isPrompt) slots = input(b, "slots", i32, {});
  if (model.generate.getSource()) sourceLengths = input(b, "source_lengths", i32, {});
  if (isPrompt || count == 1) return;

  // A beam continues its parent by taking over this table, so no cache is copied. A first token
  // has no parent, and finds its prompt in the first beam.
  const Dimension beam{b.getStringAttr(kCachedBeams), count},
      position{b.getStringAttr(kCachedPositions), lengthOf(model.generate.getTokens()).size};
  const NamedType type = NamedType::get(i32, join(rows, {beam, position}));
  const Expr table = b(ReadOp::create(
      b, type, declareCache(model, symbols, "lineage", type, b.getLoc()).getSymName()));
  const Expr inherited = gather(table, input(b, "parents", i32, token), beam.name);
  beams = broadcast(b.iota(token), dims);
  lineage = broadcast(
      select(compare(Comparison::eq, b.iota(position), b(places)), b.iota(token), inherited),
      join(dims, position));
  AssignOp::create(b, table, reshape(b(lineage), type.getDims()));
}

}  // namespace meshc
