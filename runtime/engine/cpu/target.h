// What a generated CPU program calls. Every `meshc build` compiles this header: keep it light.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <vector>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/parallel.h"
#include "kernels/shapes.h"
#include "kernels/table_rows.h"
#include "kernels/windows.h"
#include "runtime/base/program.h"
#include "runtime/engine/cpu/arena.h"
#include "runtime/engine/device/device.h"

namespace meshc::kernels::cpu {
enum class InstructionSet : uint8_t;
class BlockedProducts;
class TiledAttention;
}  // namespace meshc::kernels::cpu

namespace meshc::runtime {
class SharedMemory;
}

namespace meshc::runtime::cpu {

/// A generated kernel's independent tasks, and roughly how many elements each computes.
struct Grid {
  int64_t tasks, task_elements;
};

class Timeline;
class Worker;
/// The code of one of `Program::functions`.
using FunctionBody = void (*)(Worker&, Collectives&);

/// One device: an arena, and the thread that constructs this with `threads - 1` more.
class Worker final : public Device {
 public:
  Worker(const Program& program, std::vector<FunctionBody> functions, int rank, int threads,
         std::unique_ptr<Collectives> collectives, bool trace = false);
  ~Worker() override;

  void write(int64_t offset, const void* from, int64_t bytes) override;
  void read(int64_t offset, void* to, int64_t bytes) override;
  void call(int function, Collectives& collectives) override;
  Collectives& collectives() override;
  int64_t allocated_bytes() const override;
  void* address(int64_t offset) override { return at<std::byte>(offset); }
  bool is_host() const override { return true; }
  void share_out(int64_t tasks, kernels::cpu::RangeFunction run, const void* context) override;
  std::vector<Interval> take_intervals() override;

  template <class T>
  T* at(int64_t offset) const {
    return reinterpret_cast<T*>(arena_.data() + offset);
  }
  StepScalars* scalars() const { return at<StepScalars>(0); }
  /// This device's index in one of `Program::groups`.
  int index(int group) const { return indices_[group]; }

  /// Names the work that follows, by a string literal.
  void label(const char* name);

  /// Calls `kernel(arguments..., begin, end)` on ranges that together cover the grid's tasks.
  template <class Kernel, class... Arguments>
  void launch(Kernel* kernel, Grid grid, Arguments... arguments) {
    kernels::cpu::parallel_for(grid.tasks, grid.task_elements, [&](int64_t begin, int64_t end) {
      kernel(arguments..., begin, end);
    });
  }

  /// `shape` is a position in `Program::products` or `Program::attentions`.
  void product(int shape, const void* a, const void* b, void* c, const void* bias);
  void attention(int shape, const kernels::AttentionInputs& inputs, void* out, float* lse);
  void attention_gradient(int shape, const kernels::AttentionInputs& inputs,
                          const kernels::AttentionGradients& gradients);
  void convolution(const kernels::Convolution& shape, const void* from, const void* filter,
                   void* to, float* workspace);
  void filter_gradient(const kernels::Convolution& shape, const void* input, const void* output,
                       float* filter, float* workspace);
  void max_pool(const kernels::Pool& shape, const float* input, float* output, int32_t* taps);
  void max_pool_gradient(const kernels::Pool& shape, const float* output, const int32_t* taps,
                         float* input);
  void routed_product(const kernels::RoutedProduct& shape, const int32_t* ids, const void* x,
                      const void* table, void* y, int32_t* order, void* sorted_x, void* sorted_y);
  void routed_outer_product(const kernels::RoutedProduct& shape, const int32_t* ids, const void* x,
                            float* table, const void* y, int32_t* order, void* sorted_x,
                            void* sorted_y);
  void scatter(const kernels::Scatter& shape, const int32_t* ids, const float* updates,
               float* table);
  void sort(const kernels::Sort& shape, const int32_t* ids, int32_t* sorted, int64_t* scratch);
  void write_rows(const kernels::RowWrite& shape, const int32_t* ids, const float* values,
                  float* table);
  void cache_write(const kernels::CacheAccess& shape, const kernels::CachePlaces& places,
                   void* cache, const void* values);
  void cache_read(const kernels::CacheAccess& shape, const kernels::CachePlaces& places,
                  const void* cache, void* values);
  void cached_attention(const kernels::CachedAttention& shape,
                        const kernels::CachedAttentionInputs& inputs, const void* q, const void* k,
                        const void* v, void* out, float* lse);
  /// The two buffers do not overlap.
  void copy(const void* from, void* to, int64_t bytes);

 private:
  const Program& program_;
  std::vector<FunctionBody> functions_;
  Arena arena_;
  std::vector<int> indices_;
  kernels::cpu::InstructionSet instructions_;
  std::unique_ptr<Collectives> collectives_;
  std::unique_ptr<kernels::cpu::BlockedProducts> products_;
  std::unique_ptr<kernels::cpu::TiledAttention> attention_;
  std::unique_ptr<Timeline> timeline_;  ///< Null unless tracing.
};

/// This process's CPU devices. It and the program must outlive the devices that it opens.
class Machine final : public Target {
 public:
  explicit Machine(std::initializer_list<FunctionBody> functions);
  ~Machine() override;

  void prepare(const Program& program, const RunSettings& settings) override;
  std::unique_ptr<Device> open(int rank) override;
  void abort() override;
  std::string describe_device(int rank) const override;

 private:
  std::vector<FunctionBody> functions_;
  const Program* program_ = nullptr;
  int device_threads_ = 1;
  bool trace_ = false;
  /// One of these two is set.
  std::unique_ptr<SharedMemory> shared_memory_;
  std::unique_ptr<Collectives> between_processes_;
};

}  // namespace meshc::runtime::cpu
