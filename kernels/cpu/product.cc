// A product is cut into slabs, whose part of a stays in the last cache. A slab is cut into blocks
// of b's columns, which stay in a core's second cache while a's rows pass by.

#include "kernels/cpu/product.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "kernels/cpu/parallel.h"

namespace meshc::kernels::cpu {
namespace {

// In floats.
constexpr int64_t kMaxDepth = 512, kSlabFloats = 1 << 20, kBlockFloats = 1 << 16;
constexpr int64_t kCacheLine = 16, kHugePage = 1 << 19;
// Short tasks let the threads finish together. Packing wants long runs of memory instead.
constexpr int64_t kTaskStrips = 8, kPackedStrips = 32;

int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }
int64_t round_up(int64_t size, int64_t unit) { return parts_of(size, unit) * unit; }

/// The multiple of `unit` that cuts `size` most evenly into parts of at most about `limit`.
int64_t even_part(int64_t size, int64_t limit, int64_t unit) {
  return round_up(parts_of(size, parts_of(size, std::max(limit / unit * unit, unit))), unit);
}

/// Share `index` of `count` of the memory that `factor` lies in.
Stretches share_of(const Factor& factor, int64_t index, int64_t count) {
  const Stretches all =
      factor.line_stride == 1
          ? Stretches{factor.data, factor.depth, factor.lines, factor.depth_stride}
          : Stretches{factor.data, factor.lines, factor.depth, factor.line_stride};
  const int64_t first = all.runs * index / count;
  return {all.data + first * all.stride, all.runs * (index + 1) / count - first, all.length,
          all.stride};
}

ProductKernels product_kernels_for([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  if (instructions == InstructionSet::avx512) return product_kernels<InstructionSet::avx512>();
  if (instructions == InstructionSet::avx2) return product_kernels<InstructionSet::avx2>();
#endif
  return product_kernels<InstructionSet::baseline>();
}

}  // namespace

/// Some rows and some of the depth of `entries` consecutive products.
struct BlockedProducts::Slab {
  const Product& shape;
  int64_t entries;
  Factor a, b;
  float* c;
  bool adds;
  /// Of the depth that follows this slab's.
  int64_t next_terms;

  bool packs_rows() const { return a.depth_stride != 1; }
  Factor a_at(int64_t entry) const { return moved(a, entry * shape.a.batch); }
  Factor b_at(int64_t entry) const { return moved(b, entry * shape.b.batch); }

  static Factor moved(Factor factor, int64_t floats) {
    factor.data += floats;
    return factor;
  }
};

BlockedProducts::BlockedProducts(InstructionSet instructions)
    : kernels_(product_kernels_for(instructions)), scratch_(nullptr, std::free) {
  const int64_t bytes =
      round_up(kSlabFloats + thread_count() * kBlockFloats, kHugePage) * int64_t{sizeof(float)};
  scratch_.reset(static_cast<float*>(std::aligned_alloc(kHugePage * sizeof(float), bytes)));
  if (!scratch_) throw std::bad_alloc();
  // On small pages, the parts of a block would compete for the same sets of the cache.
  madvise(scratch_.get(), bytes, MADV_HUGEPAGE);
  for (int thread = 0; thread < thread_count(); ++thread) {
    blocks_.push_back({scratch_.get() + thread * kBlockFloats});
  }
}

void BlockedProducts::multiply(const Product& shape, const float* a, const float* b, float* c) {
  const int64_t depth = even_part(shape.k, kMaxDepth, kCacheLine);
  const int64_t rows = even_part(shape.m, kSlabFloats / depth, kernels_.strip_rows);
  const int64_t entries = kSlabFloats / (rows * depth);
  for (int64_t entry = 0; entry < shape.batch; entry += entries) {
    for (int64_t row = 0; row < shape.m; row += rows) {
      for (int64_t k = 0; k < shape.k; k += depth) {
        const int64_t terms = std::min(depth, shape.k - k);
        const Slab slab{.shape = shape,
                        .entries = std::min(entries, shape.batch - entry),
                        .a = {a + entry * shape.a.batch + row * shape.a.row + k * shape.a.column,
                              std::min(rows, shape.m - row), terms, shape.a.row, shape.a.column},
                        .b = {b + entry * shape.b.batch + k * shape.b.row, shape.n, terms,
                              shape.b.column, shape.b.row},
                        .c = c + entry * shape.c.batch + row * shape.c.row,
                        .adds = shape.adds || k > 0,
                        .next_terms = std::min(depth, shape.k - k - terms)};
        if (slab.packs_rows()) pack_rows(slab);
        multiply(slab);
      }
    }
  }
}

float* BlockedProducts::packed_rows(const Slab& slab, int64_t entry, int64_t row) const {
  const int64_t rows_before = entry * round_up(slab.a.lines, kernels_.strip_rows) + row;
  return blocks_.back().data + kBlockFloats + rows_before * slab.a.depth;
}

void BlockedProducts::pack_rows(const Slab& slab) {
  const int64_t rows = slab.a.lines;
  const int64_t task_rows = kPackedStrips * kernels_.strip_rows, parts = parts_of(rows, task_rows);
  const int64_t task_elements = std::min(rows, task_rows) * slab.a.depth;
  parallel_for(slab.entries * parts, task_elements, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t entry = task / parts, row = task % parts * task_rows;
      kernels_.pack_rows(slab.a_at(entry).part(row, std::min(task_rows, rows - row)),
                         packed_rows(slab, entry, row));
    }
  });
}

/// A task is some rows of one block. Neighbouring tasks go to one thread, which packs it once.
void BlockedProducts::multiply(const Slab& slab) {
  const int64_t rows = slab.a.lines, columns = slab.b.lines, depth = slab.a.depth;
  const int64_t threads = thread_count(), panel = kernels_.panel_columns;
  int64_t width = even_part(columns, kBlockFloats / depth, panel);
  // Threads with equally many blocks pack none twice.
  if (const int64_t count = parts_of(columns, width); count > threads) {
    width = round_up(parts_of(columns, round_up(count, threads)), panel);
  }
  const int64_t task_rows = kTaskStrips * kernels_.strip_rows;
  const int64_t parts = parts_of(rows, task_rows), across = parts_of(columns, width);
  const int64_t blocks = slab.entries * across;
  const auto b_of = [&](int64_t block) {
    const int64_t column = block % across * width;
    return slab.b_at(block / across).part(column, std::min(width, columns - column));
  };
  // What a thread packs after `block`: the next of its share, or else its first of the next slab.
  const auto b_after = [&](int64_t block) {
    const int64_t share = parts_of(blocks, threads);
    if ((block + 1) % share != 0 && block + 1 < blocks) return b_of(block + 1);
    Factor b = Slab::moved(b_of(block / share * share), depth * slab.b.depth_stride);
    b.depth = slab.next_terms;
    return b;
  };
  const auto run = [&](int64_t block, int64_t part, PackedBlock& own) {
    const Factor b = b_of(block);
    if (std::exchange(own.number, block) != block) kernels_.pack_columns(b, own.data);
    const int64_t entry = block / across, row = part * task_rows;
    Factor a = slab.a_at(entry).part(row, std::min(task_rows, rows - row));
    if (slab.packs_rows()) a.data = packed_rows(slab, entry, row);
    kernels_.multiply(
        {.a = a,
         .a_is_packed = slab.packs_rows(),
         .b = own.data,
         .c = slab.c + entry * slab.shape.c.batch + row * slab.shape.c.row + block % across * width,
         .columns = b.lines,
         .c_stride = slab.shape.c.row,
         .adds = slab.adds,
         .ahead = share_of(b_after(block), part, parts)});
  };
  for (PackedBlock& block : blocks_) block.number = -1;
  const int64_t task_elements = std::min(rows, task_rows) * width * depth / kMultiplyAddsPerElement;
  parallel_for(blocks * parts, task_elements, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      run(task / parts, task % parts, blocks_[thread_index()]);
    }
  });
}

}  // namespace meshc::kernels::cpu
