// A product is cut into slabs, whose part of a stays in the last cache. A slab is cut into blocks
// of b's columns, which stay in a core's second cache while a's rows pass by.

#include "kernels/cpu/product.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <utility>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/product_block.h"
#include "kernels/cpu/thin_product.h"
#include "kernels/cpu/transposed_product.h"

namespace meshc::kernels::cpu {
namespace {

// In words.
constexpr int64_t kMaxDepth = 512, kSlabWords = 1 << 20, kSumWords = 1 << 21, kHugePage = 1 << 19;
// Short tasks let the threads finish together. Packing wants long runs of memory instead.
constexpr int64_t kTaskRows = 48, kPackedRows = 192;

/// The multiple of `unit` that cuts `size` most evenly into parts of at most about `limit`.
int64_t even_part(int64_t size, int64_t limit, int64_t unit) {
  return round_up(parts_of(size, parts_of(size, std::max(limit / unit * unit, unit))), unit);
}

/// Share `index` of `count` of the memory that `factor` lies in.
Stretches share_of(const Factor& factor, int64_t index, int64_t count) {
  const Factor runs = factor.line_stride == 1 ? factor.transposed() : factor;
  const int64_t first = runs.lines * index / count, end = runs.lines * (index + 1) / count;
  return Stretches::of(runs.part(first, 0).data, end - first, runs.depth, runs.line_stride);
}

/// The sizes of a slab.
struct SlabSizes {
  SlabSizes(const Product& shape, const ProductKernels& kernels)
      : depth(even_part(shape.k, kMaxDepth * kernels.terms, kLineFloats * kernels.terms)),
        rows(even_part(shape.m, kSlabWords / kernels.words_of(depth), kernels.strip_rows)),
        columns(shape.n),
        entries(kSlabWords / (rows * kernels.words_of(depth))),
        keeps_sums(shape.result != Precision::f32 && depth < shape.k) {
    if (!keeps_sums) return;
    columns = even_part(shape.n, kSumWords / rows, kernels.panel_columns);
    entries = std::min(entries, kSumWords / (rows * columns));
  }

  int64_t depth, rows, columns, entries;
  /// Whether sums wait in scratch memory between slabs, because the result would round them.
  bool keeps_sums;
};

}  // namespace

/// Some rows, columns and depth of `entries` consecutive products.
struct BlockedProducts::Slab {
  const Product& shape;
  const ProductKernels& kernels;
  int64_t entries;
  Factor a, b;
  Destination c;
  /// Of the depth that follows this slab's.
  int64_t next_terms;

  bool packs_rows() const { return a.depth_stride != 1 || a.data.precision != Precision::f32; }
  Factor a_at(int64_t entry) const { return a.moved(entry * shape.a.batch); }
  Factor b_at(int64_t entry) const { return b.moved(entry * shape.b.batch); }
};

BlockedProducts::BlockedProducts(InstructionSet instructions)
    : instructions_(instructions), scratch_(nullptr, std::free) {
  const int64_t block_words = thread_count() * kMostBlockWords;
  const int64_t bytes =
      round_up(block_words + kSlabWords + kSumWords, kHugePage) * int64_t{sizeof(float)};
  scratch_.reset(static_cast<float*>(std::aligned_alloc(kHugePage * sizeof(float), bytes)));
  if (!scratch_) throw std::bad_alloc();
  // On small pages, the parts of a block would compete for the same sets of the cache.
  madvise(scratch_.get(), bytes, MADV_HUGEPAGE);
  for (int thread = 0; thread < thread_count(); ++thread) {
    blocks_.push_back({scratch_.get() + thread * kMostBlockWords});
  }
  slab_ = scratch_.get() + block_words;
  sums_ = slab_ + kSlabWords;
}

void BlockedProducts::multiply(const Product& shape, const void* a, const void* b, void* c,
                               const void* bias) {
  const MatricesOf<void> result{{c, shape.result}, shape.c.row, shape.c.batch};
  const MatricesOf<const void> addend =
      shape.adds ? result.read_only() : MatricesOf<const void>{{bias, shape.result}};
  const ProductKernels kernels = with_instruction_set(
      instructions_, shape.operands, [](auto set) { return product_kernels<set()>(); });
  if (multiply_if_transposable(kernels, shape, a, b, {result, addend}, {slab_, kSlabWords}) ||
      multiply_if_thin(instructions_, shape, a, b, {result, addend}, {slab_, kSlabWords})) {
    return;
  }
  const SlabSizes most(shape, kernels);
  const auto multiply_from = [&](int64_t entry, int64_t row, int64_t column) {
    const Destination whole = Destination{result, addend}.from(row, column, entry);
    const MatricesOf<void> sums =
        most.keeps_sums ? MatricesOf<void>{{sums_}, most.columns, most.rows * most.columns}
                        : whole.to;
    const auto factor = [&](const void* data, const MatrixStrides& strides, int64_t i, int64_t j) {
      return ConstElements{data, shape.operands} +
             (entry * strides.batch + i * strides.row + j * strides.column);
    };
    for (int64_t k = 0; k < shape.k; k += most.depth) {
      const int64_t terms = std::min(most.depth, shape.k - k), rest = shape.k - k - terms;
      const Slab slab{.shape = shape,
                      .kernels = kernels,
                      .entries = std::min(most.entries, shape.batch - entry),
                      .a = {factor(a, shape.a, row, k), std::min(most.rows, shape.m - row), terms,
                            shape.a.row, shape.a.column},
                      .b = {factor(b, shape.b, k, column), std::min(most.columns, shape.n - column),
                            terms, shape.b.column, shape.b.row},
                      .c = {rest == 0 ? whole.to : sums, k == 0 ? whole.addend : sums.read_only()},
                      .next_terms = std::min(most.depth, rest)};
      if (slab.packs_rows()) pack_rows(slab);
      multiply(slab);
    }
  };
  for (int64_t entry = 0; entry < shape.batch; entry += most.entries) {
    for (int64_t row = 0; row < shape.m; row += most.rows) {
      for (int64_t column = 0; column < shape.n; column += most.columns) {
        multiply_from(entry, row, column);
      }
    }
  }
}

float* BlockedProducts::packed_rows(const Slab& slab, int64_t entry, int64_t row) const {
  const int64_t rows_before = entry * round_up(slab.a.lines, slab.kernels.strip_rows) + row;
  return slab_ + rows_before * slab.kernels.words_of(slab.a.depth);
}

void BlockedProducts::pack_rows(const Slab& slab) {
  const int64_t rows = slab.a.lines, task_rows = round_up(kPackedRows, slab.kernels.strip_rows);
  const int64_t parts = parts_of(rows, task_rows);
  const int64_t task_elements = std::min(rows, task_rows) * slab.a.depth;
  parallel_for(slab.entries * parts, task_elements, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t entry = task / parts, row = task % parts * task_rows;
      slab.kernels.pack_rows(slab.a_at(entry).part(row, std::min(task_rows, rows - row)),
                             packed_rows(slab, entry, row));
    }
  });
}

/// A task is some rows of one block. Neighbouring tasks go to one thread, which packs it once.
void BlockedProducts::multiply(const Slab& slab) {
  const ProductKernels& kernels = slab.kernels;
  const int64_t rows = slab.a.lines, columns = slab.b.lines, depth = slab.a.depth;
  const int64_t threads = thread_count(), panel = kernels.panel_columns;
  int64_t width = even_part(columns, kernels.block_words / kernels.words_of(depth), panel);
  // Threads with equally many blocks pack none twice.
  if (const int64_t count = parts_of(columns, width); count > threads) {
    width = round_up(parts_of(columns, round_up(count, threads)), panel);
  }
  const int64_t task_rows = round_up(kTaskRows, kernels.strip_rows);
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
    Factor b = b_of(block / share * share).moved(depth * slab.b.depth_stride);
    b.depth = slab.next_terms;
    return b;
  };
  const auto run = [&](int64_t block, int64_t part, PackedBlock& own) {
    const Factor b = b_of(block);
    if (std::exchange(own.number, block) != block) kernels.pack_columns(b, own.data);
    const int64_t entry = block / across, row = part * task_rows;
    kernels.multiply({.a = slab.a_at(entry).part(row, std::min(task_rows, rows - row)),
                      .packed_a = slab.packs_rows() ? packed_rows(slab, entry, row) : nullptr,
                      .b = own.data,
                      .columns = b.lines,
                      .c = slab.c.from(row, block % across * width, entry),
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
