#include "ir/named/halo.h"

#include "ir/named/ops.h"

using namespace mlir;
using llvm::divideCeilSigned;
using llvm::divideFloorSigned;

namespace meshc::named {
namespace {

Expr isWithin(Expr x, int64_t begin, int64_t end) {
  return apply<AndOp>(compare(Comparison::ge, x, static_cast<double>(begin)),
                      compare(Comparison::lt, x, static_cast<double>(end)));
}

Expr concatenate(ArrayRef<Expr> parts, StringAttr dim) {
  if (parts.size() == 1) return parts[0];
  Dimension whole{dim, 0};
  for (const Expr part : parts) whole.size += sizeAlong(part, dim);
  return parts[0].with(ConcatOp::create(*parts[0].b, resized(parts[0], whole),
                                        llvm::to_vector_of<Value>(parts), dim));
}

}  // namespace

Expr entriesAt(Expr x, Expr positions) {
  const Dimension dim = dimsOf(positions)[0];
  const Dimension picked{freshName(x.b->getContext(), dimsOf(x), "picked"), dim.size};
  return reshape(gather(x, reshape(positions, picked), dim.name), resized(x, dim).getDims());
}

int64_t Halo::Side::originOf(int64_t device) const {
  return window.transposed ? device * written / window.stride : device * written * window.stride;
}

bool Halo::Side::gathers() const { return std::max(before, after) > kMostHops * share; }

SmallVector<Halo::Run> Halo::Side::runs(int64_t least, int64_t most) const {
  SmallVector<Run> all;
  for (int64_t hops = least; hops <= most; ++hops) {
    const int64_t start = std::max<int64_t>(-before - (hops * share), 0);
    const int64_t end = std::min(share + after - (hops * share), share);
    if (start < end) all.push_back({hops, start, end - start});
  }
  return all;
}

Halo::Halo(LocalBuilder& b, ArrayRef<WindowFactor> windows) : b(b) {
  for (const WindowFactor& window : windows) {
    const auto [read, written, stride, span, padding, transposed] = window;
    Side& side = sides.emplace_back(Side{window, b.layout.ways(b.axesOf(read)),
                                         b.localDim(read).size, b.localDim(written).size});
    side.computed = side.written;
    if (side.ways == 1) continue;
    if (transposed) {
      if (side.written % stride != 0) side.computed += stride - 1;
      side.first = divideCeilSigned(padding - span + 1, stride);
      side.count = std::max<int64_t>(
          divideFloorSigned(side.computed - 1 + padding, stride) - side.first + 1, 1);
    } else {
      side.first = -padding;
      side.count = ((side.written - 1) * stride) + span;
    }
    // The drift is monotonic, and the devices at the ends have nobody further out.
    auto begin = [&](int64_t device) {
      return side.originOf(device) - (device * side.share) + side.first;
    };
    const int64_t last = side.ways - 1;
    side.before = std::clamp<int64_t>(-std::min(begin(1), begin(last)), 0, last * side.share);
    side.after = std::clamp<int64_t>(std::max(begin(0), begin(last - 1)) + side.count - side.share,
                                     0, last * side.share);
    side.drifts = side.gathers() || (transposed ? side.written != side.share * stride
                                                : side.written * stride != side.share);
  }
}

/// Devices without a neighbour in that direction pass `fill` round to those at the other end.
Expr Halo::receive(Expr x, ArrayRef<Run> runs, double fill) {
  Axes axes;
  int64_t shift = 0;
  Value hasReceiver;
  for (const auto& [side, run] : llvm::zip(sides, runs)) {
    x = slice(x, side.window.read.name, run.start, run.size);
    if (run.hops == 0) continue;
    const Axes own = b.axesOf(side.window.read);
    const Expr isNeeded = isWithin(b.deviceIndex(own), run.hops, side.ways + run.hops);
    hasReceiver = hasReceiver ? apply<AndOp>(b(hasReceiver), isNeeded) : isNeeded;
    llvm::append_range(axes, own);
    shift = (shift * side.ways) - run.hops;
  }
  if (axes.empty()) return x;
  return b.permute(select(b(hasReceiver), x, fill), axes, llvm::mod(shift, b.layout.ways(axes)),
                   /*transpose=*/false);
}

Expr Halo::assemble(Expr x, const Runs& runs, SmallVector<Run, 3> chosen, double fill) {
  const size_t next = chosen.size();
  if (next == sides.size()) return receive(x, chosen, fill);
  chosen.emplace_back();
  SmallVector<Expr> parts;
  for (const Run& run : runs[next]) {
    chosen.back() = run;
    parts.push_back(assemble(x, runs, chosen, fill));
  }
  return concatenate(parts, sides[next].window.read.name);
}

Expr Halo::pickRead(Expr x, size_t window, const Runs& own, double fill) {
  const Side& side = sides[window];
  const Dimension dim = side.window.read;
  Expr origin = b.startOf(side.window.written);
  const Expr stride = origin.literal(static_cast<double>(side.window.stride));
  origin = side.window.transposed ? apply<FloorDivOp>(origin, stride) : origin * stride;
  const Expr positions = b.iota({dim.name, side.count}) + (origin + side.first);
  if (side.gathers()) {
    x = entriesAt(b.allGather(x, dim.name, b.axesOf(dim)), positions);
  } else {
    Runs runs = own;
    runs[window] = side.runs();
    x = entriesAt(assemble(x, runs, {}, 0), positions - b.startOf(dim) + side.before);
  }
  return fill == 0 ? x : select(isWithin(positions, 0, dim.size), x, fill);
}

HaloBlock Halo::followDrift(Value x, double fill, Runs& own) {
  for (const Side& side : sides) own.push_back({Run{0, 0, side.share}});
  HaloBlock block{x, SmallVector<int64_t, 3>(sides.size())};
  for (const auto& [i, side] : llvm::enumerate(sides)) {
    if (!side.drifts) continue;
    block.entries = pickRead(b(block.entries), i, own, fill);
    block.starts[i] = side.first;
    own[i][0].size = side.count;
  }
  return block;
}

HaloBlock Halo::around(Value x, double fill) {
  Runs runs;
  HaloBlock block = followDrift(x, fill, runs);
  for (const auto& [i, side] : llvm::enumerate(sides)) {
    if (side.drifts) continue;
    runs[i] = side.runs();
    block.starts[i] = -side.before;
  }
  block.entries = assemble(b(block.entries), runs, {}, fill);
  return block;
}

/// The blocks beside one window take in the corners that they share with earlier windows.
SmallVector<HaloBlock> Halo::inBlocks(Value x) {
  Runs runs;
  SmallVector<HaloBlock> blocks{followDrift(x, 0, runs)};
  HaloBlock covered = blocks[0];
  for (const auto& [i, side] : llvm::enumerate(sides)) {
    if (side.drifts) continue;
    for (const bool isBefore : {true, false}) {
      runs[i] = isBefore ? side.runs(-kMostHops, -1) : side.runs(1, kMostHops);
      if (runs[i].empty()) continue;
      covered.starts[i] = isBefore ? -side.before : side.share;
      blocks.push_back({assemble(b(covered.entries), runs, {}, 0), covered.starts, i});
    }
    runs[i] = side.runs();
    covered.starts[i] = -side.before;
  }
  return blocks;
}

Expr Halo::sendBack(Value entries) {
  const Side& side = sides[0];
  const Dimension own = b.localDim(side.window.read);
  const Axes axes = b.axesOf(side.window.read);
  Expr total = slice(b(entries), own.name, side.before, own.size);
  for (const auto [hops, start, size] : side.runs()) {
    if (hops == 0) continue;
    const Expr part = slice(b(entries), own.name, side.before + (hops * own.size) + start, size);
    const Expr back = b.permute(part, axes, llvm::mod(hops, side.ways), /*transpose=*/false);
    const Expr hasSender = isWithin(b.deviceIndex(axes), hops, side.ways + hops);
    total = total + select(hasSender, pad(back, own, start), 0);
  }
  return total;
}

NamedType Halo::computedType(Type global) const {
  Dims dims(b.localType(global).getDims());
  for (const Side& side : sides) {
    const StringAttr name = side.window.written.name;
    dims = replace(dims, name, Dimension{name, side.computed});
  }
  return cast<NamedType>(global).withDims(dims);
}

Expr Halo::ownPart(Value computed) {
  Expr x = b(computed);
  for (const Side& side : sides) {
    if (side.computed == side.written) continue;
    const Expr start = b.startOf(side.window.written);
    const Expr stride = start.literal(static_cast<double>(side.window.stride));
    const Expr skipped = start - apply<FloorDivOp>(start, stride) * stride;
    x = entriesAt(x, b.iota(b.localDim(side.window.written)) + skipped);
  }
  return x;
}

}  // namespace meshc::named
