#include <algorithm>
#include <utility>

#include "kernels/cpu/attention.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/convolution.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/routing.h"
#include "kernels/cpu/scatter.h"
#include "kernels/cpu/table_rows.h"
#include "kernels/cpu/window_kernels.h"
#include "runtime/base/computing.h"
#include "runtime/base/mesh.h"
#include "runtime/engine/cpu/features.h"
#include "runtime/engine/cpu/target.h"
#include "runtime/engine/cpu/timeline.h"

namespace meshc::runtime::cpu {

Worker::Worker(const Program& program, std::vector<FunctionBody> functions, int rank, int threads,
               std::unique_ptr<Collectives> collectives, bool trace)
    : program_(program),
      functions_(std::move(functions)),
      arena_(program.arena_bytes),
      instructions_(instruction_set_for(program)),
      collectives_(std::move(collectives)),
      timeline_(trace ? std::make_unique<Timeline>(program) : nullptr) {
  for (const Axes& axes : program.groups) indices_.push_back(group_index(program.mesh, axes, rank));
  kernels::cpu::use_threads(threads);
  products_ = std::make_unique<kernels::cpu::BlockedProducts>(instructions_);
  attention_ = std::make_unique<kernels::cpu::TiledAttention>(program.attentions, instructions_);
}

Worker::~Worker() = default;

void Worker::write(int64_t offset, const void* from, int64_t bytes) {
  std::copy_n(static_cast<const std::byte*>(from), bytes, at<std::byte>(offset));
}

void Worker::read(int64_t offset, void* to, int64_t bytes) {
  std::copy_n(at<std::byte>(offset), bytes, static_cast<std::byte*>(to));
}

void Worker::call(int function, Collectives& collectives) {
  const Computing computing;
  if (!timeline_) return functions_[function](*this, collectives);
  timeline_->begin_step(collectives);
  functions_[function](*this, *timeline_);
  timeline_->end_step();
}

void Worker::share_out(int64_t tasks, kernels::cpu::RangeFunction run, const void* context) {
  constexpr int64_t kLongTaskElements = 1 << 19;
  kernels::cpu::parallel_for(tasks, kLongTaskElements, run, context);
}

void Worker::label(const char* name) {
  if (timeline_) timeline_->label(name);
}

std::vector<Interval> Worker::take_intervals() {
  return timeline_ ? timeline_->take() : std::vector<Interval>();
}

Collectives& Worker::collectives() { return *collectives_; }

int64_t Worker::allocated_bytes() const { return arena_.bytes(); }

void Worker::product(int shape, const void* a, const void* b, void* c, const void* bias) {
  products_->multiply(program_.products[shape], a, b, c, bias);
}

void Worker::attention(int shape, const kernels::AttentionInputs& inputs, void* out, float* lse) {
  attention_->forward(program_.attentions[shape], inputs, out, lse);
}

void Worker::attention_gradient(int shape, const kernels::AttentionInputs& inputs,
                                const kernels::AttentionGradients& gradients) {
  attention_->backward(program_.attentions[shape], inputs, gradients);
}

void Worker::convolution(const kernels::Convolution& shape, const void* from, const void* filter,
                         void* to, float* workspace) {
  kernels::cpu::convolution(*products_, shape, from, filter, to, workspace);
}

void Worker::filter_gradient(const kernels::Convolution& shape, const void* input,
                             const void* output, float* filter, float* workspace) {
  kernels::cpu::filter_gradient(*products_, shape, input, output, filter, workspace);
}

void Worker::max_pool(const kernels::Pool& shape, const float* input, float* output,
                      int32_t* taps) {
  kernels::cpu::window_kernels_for(instructions_).max_pool(shape, input, output, taps);
}

void Worker::max_pool_gradient(const kernels::Pool& shape, const float* output, const int32_t* taps,
                               float* input) {
  kernels::cpu::window_kernels_for(instructions_).max_pool_gradient(shape, output, taps, input);
}

void Worker::routed_product(const kernels::RoutedProduct& shape, const int32_t* ids, const void* x,
                            const void* table, void* y, int32_t* order, void* sorted_x,
                            void* sorted_y) {
  kernels::cpu::routed_product(*products_, shape, ids, x, table, y, order, sorted_x, sorted_y);
}

void Worker::routed_outer_product(const kernels::RoutedProduct& shape, const int32_t* ids,
                                  const void* x, float* table, const void* y, int32_t* order,
                                  void* sorted_x, void* sorted_y) {
  kernels::cpu::routed_outer_product(*products_, shape, ids, x, table, y, order, sorted_x,
                                     sorted_y);
}

void Worker::scatter(const kernels::Scatter& shape, const int32_t* ids, const float* updates,
                     float* table) {
  kernels::cpu::scatter(shape, ids, updates, table);
}

void Worker::sort(const kernels::Sort& shape, const int32_t* ids, int32_t* sorted,
                  int64_t* scratch) {
  kernels::cpu::sort(shape, ids, sorted, scratch);
}

void Worker::write_rows(const kernels::RowWrite& shape, const int32_t* ids, const float* values,
                        float* table) {
  kernels::cpu::write_rows(shape, ids, values, table);
}

void Worker::cache_write(const kernels::CacheAccess& shape, const kernels::CachePlaces& places,
                         void* cache, const void* values) {
  kernels::cpu::cache_write(shape, places, cache, values);
}

void Worker::cache_read(const kernels::CacheAccess& shape, const kernels::CachePlaces& places,
                        const void* cache, void* values) {
  kernels::cpu::cache_read(shape, places, cache, values);
}

void Worker::cached_attention(const kernels::CachedAttention& shape,
                              const kernels::CachedAttentionInputs& inputs, const void* q,
                              const void* k, const void* v, void* out, float* lse) {
  kernels::cpu::cached_attention(instructions_, shape, inputs, {q, k, v, out, lse});
}

void Worker::copy(const void* from, void* to, int64_t bytes) {
  constexpr int64_t kTaskBytes = 4096;
  const int64_t tasks = (bytes + kTaskBytes - 1) / kTaskBytes;
  kernels::cpu::parallel_for(tasks, kTaskBytes / sizeof(float), [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kTaskBytes, count = std::min(end * kTaskBytes, bytes) - first;
    std::copy_n(static_cast<const std::byte*>(from) + first, count,
                static_cast<std::byte*>(to) + first);
  });
}

}  // namespace meshc::runtime::cpu
