#include "passes/validate/alignment.h"

#include "ir/named/examples.h"
#include "ir/named/strides.h"
#include "passes/validate/layout_faults.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {
namespace {

/// A shorter row is no tile's worth, and padding would grow it most.
constexpr int64_t kShortestAlignedRow = 64;
/// A longer one is padded to whole cache lines, which costs it at most 2%.
constexpr int64_t kLongAlignedRow = 3200, kCacheLine = 64;

/// The dimensions along which the rows of the products' matrices run.
SetVector<DimensionKey> rowDimensions(ProgramOp program) {
  SetVector<DimensionKey> found;
  program.walk([&](EinsumOp product) {
    for (const Value matrix : {product.getX(), product.getY(), product.getResult()}) {
      const Dims dims = withoutUnits(dimsOf(matrix));
      if (!dims.empty()) found.insert({dims.back().name, dims.back().size});
    }
  });
  return found;
}

/// ZeRO's shards of an aligned dimension grow with it where they can, so that their cuts still
/// meet.
Padding withSizes(Padding padding, ProgramOp program, const Layout& layout,
                  const DenseMap<DimensionKey, int64_t>& sizes) {
  for (const auto& [dim, size] : sizes) padding.setPaddedSize({dim.first, dim.second}, size);
  program.walk([&](RegroupOp op) {
    const Dimension from = without(dimsOf(op.getX()), dimsOf(op))[0],
                    to = without(dimsOf(op), dimsOf(op.getX()))[0];
    const int64_t size = sizes.lookup({to.name, to.size});
    if (size != 0 && size % layout.ways(layout.axesOf(from.name.getValue())) == 0)
      padding.setPaddedSize(from, size);
  });
  return padding;
}

}  // namespace

Padding planAlignedPadding(ProgramOp program) {
  const Layout layout = layoutOf(program);
  const int64_t alignment = targetOf(program).getProductAlignment();
  SmallVector<std::string> names;
  if (const auto padded = program.getPadded())
    names = llvm::to_vector_of<std::string>(padded->getAsValueRange<StringAttr>());
  Padding asked = planPadding(program, layout, names);
  if (alignment == 0) return asked;

  const RenamedDimensions renamed = renamedDimensions(program);
  const Dims examples = exampleDims(program.getMainFunction());
  DenseMap<DimensionKey, int64_t> sizes;
  for (const DimensionKey& dim : rowDimensions(program)) {
    const int64_t ways = waysOfAll(renamed, dim, layout);
    const int64_t size = asked.paddedSize({dim.first, dim.second}), share = size / ways;
    auto countsExamples = [&](const DimensionKey& other) { return has(examples, other.first); };
    // A size that the mesh does not divide stays an error.
    if (size % ways != 0 || share < kShortestAlignedRow || share % alignment == 0 ||
        llvm::any_of(renamed.members(dim), countsExamples)) {
      continue;
    }
    const int64_t multiple = share >= kLongAlignedRow ? kCacheLine : alignment;
    for (const DimensionKey& member : renamed.members(dim))
      sizes[member] = ways * static_cast<int64_t>(llvm::alignTo(share, multiple));
  }
  if (sizes.empty()) return asked;

  Padding trial = withSizes(asked, program, layout, sizes);
  const OwningOpRef<ProgramOp> copy = program.clone();
  for (const FunctionOp function : ProgramOp(*copy).getOps<FunctionOp>())
    excludePadding(function, trial);
  for (const Padding::Refusal& refusal : trial.refusals) {
    for (const DimensionKey& member : renamed.members({refusal.dim.name, refusal.dim.size}))
      sizes.erase(member);
  }
  return withSizes(asked, program, layout, sizes);
}

}  // namespace meshc
