#include "ir/named/strides.h"
#include "passes/common/casts.h"
#include "passes/passes.h"

using namespace mlir;
using namespace meshc::named;

namespace meshc {

#define GEN_PASS_DEF_MERGEPRODUCTS
#include "passes/passes.h.inc"

namespace {

/// A kernel looks at every part of a concat for each entry.
constexpr size_t kMostMerged = 4;

bool isSlicedOnly(Value stack) {
  return llvm::all_of(stack.getUses(), [](OpOperand& use) {
    auto scan = dyn_cast<ScanOp>(use.getOwner());
    return scan && use.getOperandNumber() >= scan.getNumCarried();
  });
}

/// The rounding of a whole stack, if `layer` is a slice of one that only scans read.
CastOp workingCopyOf(Value layer) {
  if (!isLayerOfParameter(layer)) return nullptr;
  Operation* scan = layer.getParentBlock()->getParentOp();
  auto copy = scan->getOperand(cast<BlockArgument>(layer).getArgNumber()).getDefiningOp<CastOp>();
  return copy && copy.getType().isNarrow() && isSlicedOnly(copy) ? copy : nullptr;
}

/// `dims` with `merged` in the place of the run `columns`.
Dims withMerged(DimsRef dims, DimsRef columns, DimsRef merged) {
  return without(replace(dims, columns.front().name, merged), columns.drop_front());
}

/// The product of an activation and a layer's weights, whose own dimensions end the result's.
struct Projection {
  static std::optional<Projection> of(EinsumOp product) {
    const Dims columns = without(dimsOf(product), dimsOf(product.getX()));
    const DimsRef weights = dimsOf(product.getY());
    const int64_t unit = std::max<int64_t>(1, targetOf(product).getProductAlignment());
    if (columns.empty() || !workingCopyOf(product.getY()) || !product.isOneMatrix() ||
        !product.getType().isNarrow() || numElements(columns) % unit != 0 ||
        dimsOf(product).take_back(columns.size()) != DimsRef(columns) ||
        !std::ranges::search(weights, columns)) {
      return std::nullopt;
    }
    const Value bias = product.getBias();
    if (bias && (!workingCopyOf(bias) || dimsOf(bias) != DimsRef(columns))) return std::nullopt;
    return Projection{product, columns};
  }

  /// Equal for products that can be merged.
  auto likeness() {
    const Dimension mark{StringAttr::get(product.getContext(), "columns of any size"), 1};
    const auto marked = [&](Value x) {
      return Type(typeOf(x).withDims(withMerged(dimsOf(x), columns, mark)));
    };
    return std::tuple(Value(product.getX()), marked(product.getY()), marked(product),
                      product.getNumOperands());
  }

  EinsumOp product;
  Dims columns;
};

class Merger {
 public:
  Merger(ScanOp& scan, MutableArrayRef<Projection> parts)
      : scan(scan), parts(parts), merged{StringAttr::get(scan.getContext(), "merged columns"), 0} {
    for (const Projection& part : parts) {
      starts.push_back(std::exchange(merged.size, merged.size + numElements(part.columns)));
    }
  }

  void run() {
    EinsumOp first = parts[0].product;
    SmallVector<Value> operands{first.getX()};
    for (const unsigned i : llvm::seq(1U, first.getNumOperands()))
      operands.push_back(mergeCopies(i));
    named::Builder b(first);
    const Type type = first.getType().withDims(withMerged(dimsOf(first), parts[0].columns, merged));
    const Value whole = EinsumOp::create(b, type, operands);
    keepWhole(whole);
    const auto views = llvm::map_to_vector(llvm::seq(parts.size()), [&](size_t i) {
      return viewOf(b(whole), i, dimsOf(parts[i].product));
    });
    for (auto [part, view] : llvm::zip(parts, views)) part.product.replaceAllUsesWith(view);
  }

 private:
  Value viewOf(Expr whole, size_t part, DimsRef dims) const {
    return reshape(slice(whole, merged.name, starts[part], numElements(parts[part].columns)), dims);
  }

  /// The scans that read `stack` read that part of `whole` instead.
  void redirect(Value stack, size_t part, Value whole) const {
    const auto readers = llvm::map_to_vector(stack.getUses(), [](OpOperand& use) {
      return std::pair(cast<ScanOp>(use.getOwner()), use.getOperandNumber());
    });
    for (auto [reader, number] : readers) {
      Value old = reader.getBody()->getArgument(number);
      named::Builder b(&reader.getBody()->front());
      old.replaceAllUsesWith(viewOf(b(reader.sliceOf(whole)), part, dimsOf(old)));
    }
  }

  /// The parts' parameters are rounded into one working copy, which costs no more than several.
  Value mergeCopies(unsigned operand) {
    auto copies = llvm::map_to_vector(
        parts, [&](Projection& part) { return workingCopyOf(part.product.getOperand(operand)); });
    named::Builder b(*llvm::max_element(
        copies, [](CastOp x, CastOp y) { return x != y && x->isBeforeInBlock(y); }));
    SmallVector<Value> flat;
    for (auto [part, copy] : llvm::zip(parts, copies)) {
      const Dimension own{merged.name, numElements(part.columns)};
      flat.push_back(reshape(b(copy.getX()), withMerged(dimsOf(copy), part.columns, own)));
    }
    const Value joined = ConcatOp::create(b, resized(flat[0], merged), flat, merged.name);
    const Value whole = convert(b(joined), elementOf(copies[0]));
    for (const auto [i, copy] : llvm::enumerate(copies)) redirect(copy, i, whole);
    return scan.sliceOf(whole);
  }

  /// If the scan keeps every part for its adjoint, it keeps the whole instead, and copies none.
  void keepWhole(Value whole) {
    SmallVector<unsigned> results;
    for (Projection& part : parts) {
      const auto kept = scan.getYield()->getOperands().drop_front(scan.getNumCarried());
      const auto found = llvm::find(kept, part.product.getResult());
      if (found == kept.end()) return;
      results.push_back(scan.getNumCarried() + (found - kept.begin()));
      if (!isSlicedOnly(scan.getResult(results.back()))) return;
    }
    IRRewriter rewriter(scan.getContext());
    scan = scan.alsoStacking(rewriter, whole);
    for (const auto [i, result] : llvm::enumerate(results)) {
      redirect(scan.getResult(result), i, scan.getResults().back());
    }
  }

  ScanOp& scan;
  MutableArrayRef<Projection> parts;
  Dimension merged;
  SmallVector<int64_t> starts;
};

/// The first projections in `scan` that can be merged. No two have a parameter in common.
SmallVector<Projection> findSiblings(ScanOp scan) {
  llvm::MapVector<std::tuple<Value, Type, Type, unsigned>, SmallVector<Projection, 1>> families;
  DenseSet<Operation*> taken;
  for (EinsumOp product : scan.getOps<EinsumOp>()) {
    std::optional<Projection> projection = Projection::of(product);
    if (!projection || product->use_empty()) continue;
    const bool isOwn = llvm::all_of(product->getOperands().drop_front(), [&](Value weights) {
      return weights.getParentBlock() == scan.getBody() &&
             workingCopyOf(weights)->getBlock() == scan->getBlock() &&
             taken.insert(workingCopyOf(weights)).second;
    });
    auto& family = families[projection->likeness()];
    if (isOwn && family.size() < kMostMerged) family.push_back(*projection);
  }
  for (auto& [likeness, family] : families) {
    if (family.size() > 1) return std::move(family);
  }
  return {};
}

struct MergeProductsPass : impl::MergeProductsBase<MergeProductsPass> {
  void runOnOperation() override {
    for (ScanOp scan : llvm::to_vector(getOperation().getOps<ScanOp>())) {
      for (auto family = findSiblings(scan); !family.empty(); family = findSiblings(scan)) {
        Merger(scan, family).run();
      }
    }
  }
};

}  // namespace
}  // namespace meshc
