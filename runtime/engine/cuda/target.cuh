// All that a generated CUDA program includes.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/cuda/attention/attention.cuh"
#include "kernels/cuda/bias.cuh"
#include "kernels/cuda/cache.cuh"
#include "kernels/cuda/convolution.cuh"
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/float_keys.cuh"
#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/pooling.cuh"
#include "kernels/cuda/product.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/routing.cuh"
#include "kernels/cuda/scatter.cuh"
#include "kernels/cuda/table_rows.cuh"
#include "kernels/random.h"
#include "runtime/base/mesh.h"
#include "runtime/engine/cuda/gpu.h"
#include "runtime/engine/cuda/node.h"

namespace meshc::runtime::cuda {

using kernels::cuda::bf16;
using kernels::cuda::check_attention;
using kernels::cuda::f16;
using kernels::cuda::Grid;

/// What a step does on one GPU. Every call only queues work, and every pointer is a device pointer.
class Worker {
 public:
  explicit Worker(Gpu& gpu) : gpu_(gpu) {}

  template <class T>
  T* at(int64_t offset) const {
    return reinterpret_cast<T*>(gpu_.arena() + offset);
  }
  StepScalars* scalars() const { return at<StepScalars>(0); }

  /// This device's index in one of `Program::groups`.
  int index(int group) const {
    return group_index(gpu_.program().mesh, gpu_.program().groups[group], gpu_.rank());
  }

  /// Names the work that follows, by a string literal.
  void label(const char* name) { gpu_.timeline().label(name); }

  template <class Kernel, class... Arguments>
  void launch(Kernel kernel, Grid grid, const Arguments&... arguments) {
    check(kernels::cuda::launch_grid(kernel, grid, gpu_.stream(), arguments...), "launch a kernel");
  }

  /// `tensor` is the epilogue's.
  template <class In, class Out>
  void product(int index, const In* a, const In* b, Out* c,
               const std::type_identity_t<Out>* bias = nullptr,
               std::type_identity_t<Out>* tensor = nullptr) {
    using Coverage = Products::Coverage;
    const kernels::Product& shape = gpu_.program().products[index];
    cudaStream_t stream = gpu_.stream();
    const Coverage coverage = gpu_.products().coverage(index);
    const bool follows = shape.epilogue != kernels::Epilogue::none && coverage < Coverage::epilogue;
    Out* sums = follows && shape.epilogue == kernels::Epilogue::gelu_keeping ? tensor : c;
    if (coverage == Coverage::product) {
      check(kernels::cuda::spread_bias(shape, bias, sums, stream), "launch a product's bias");
    }
    if (coverage == Coverage::nothing) {
      check(kernels::cuda::product(shape, a, b, sums, bias, stream), "launch a matrix product");
    } else {
      gpu_.products().run(index, a, b, sums, bias, tensor);
    }
    if (!follows) return;
    check(kernels::cuda::apply_epilogue(shape, a, b, c, tensor, gpu_.workspace(), stream),
          "launch a product's epilogue");
  }

  template <class Float, kernels::AttentionKind kKind>
  void attention(int index, const kernels::AttentionInputsOf<Float>& inputs, Float* out,
                 float* lse) {
    if (gpu_.cudnn().serves(index)) {
      return gpu_.cudnn().run(index, kernels::cuda::plain_tensors(inputs, out, lse),
                              gpu_.workspace().data(), gpu_.stream());
    }
    const kernels::Attention& shape = gpu_.program().attentions[index];
    check(kernels::cuda::attention<Float, kKind>(shape, inputs, out, lse, gpu_.stream()),
          "launch attention");
  }

  template <class Float, kernels::AttentionKind kKind>
  void attention_gradient(int index, const kernels::AttentionInputsOf<Float>& inputs,
                          const kernels::AttentionGradientsOf<Float>& gradients) {
    if (gpu_.cudnn().serves(index)) {
      return gpu_.cudnn().run(index, kernels::cuda::plain_tensors(inputs, gradients),
                              gradients.workspace, gpu_.stream());
    }
    const kernels::Attention& shape = gpu_.program().attentions[index];
    check(kernels::cuda::attention_gradient<Float, kKind>(shape, inputs, gradients,
                                                          gpu_.workspace(), gpu_.stream()),
          "launch attention's gradient");
  }

  template <class In, class Out>
  void convolution(const kernels::Convolution& shape, const In* from, const In* filter, Out* to,
                   float* /*workspace*/) {
    check(kernels::cuda::convolution(shape, from, filter, to, gpu_.stream()),
          "launch a convolution");
  }

  template <class In>
  void filter_gradient(const kernels::Convolution& shape, const In* input, const In* output,
                       float* filter, float* /*workspace*/) {
    check(kernels::cuda::filter_gradient(shape, input, output, filter, gpu_.workspace(),
                                         gpu_.stream()),
          "launch a filter's gradient");
  }

  template <class Float>
  void max_pool(const kernels::Pool& shape, const Float* input, Float* output, int32_t* taps) {
    check(kernels::cuda::max_pool(shape, input, output, taps, gpu_.stream()), "launch a pool");
  }

  template <class Float>
  void max_pool_gradient(const kernels::Pool& shape, const Float* output, const int32_t* taps,
                         Float* input) {
    check(kernels::cuda::max_pool_gradient(shape, output, taps, input, gpu_.stream()),
          "launch a pool's gradient");
  }

  template <class In, class Out>
  void routed_product(const kernels::RoutedProduct& shape, const int32_t* ids, const In* x,
                      const In* table, Out* y, int32_t* order, In* sorted_x, Out* /*sorted_y*/) {
    check(kernels::cuda::routed_product(shape, ids, x, table, y, order, sorted_x, gpu_.stream()),
          "launch a routed product");
  }

  template <class In>
  void routed_outer_product(const kernels::RoutedProduct& shape, const int32_t* ids, const In* x,
                            float* table, const In* y, int32_t* order, In* sorted_x, In* sorted_y) {
    check(kernels::cuda::routed_outer_product(shape, ids, x, table, y, order, sorted_x, sorted_y,
                                              gpu_.stream()),
          "launch a routed outer product");
  }

  void scatter(const kernels::Scatter& shape, const int32_t* ids, const float* updates,
               float* table) {
    check(kernels::cuda::scatter(shape, ids, updates, table, gpu_.workspace(), gpu_.stream()),
          "launch a scatter");
  }

  void sort(const kernels::Sort& shape, const int32_t* ids, int32_t* sorted, int64_t* scratch) {
    check(kernels::cuda::sort(shape, ids, sorted, scratch, gpu_.stream()), "launch a sort");
  }

  void write_rows(const kernels::RowWrite& shape, const int32_t* ids, const float* values,
                  float* table) {
    check(kernels::cuda::write_rows(shape, ids, values, table, gpu_.stream()),
          "launch a write of rows");
  }

  template <class T>
  void cache_write(const kernels::CacheAccess& shape, const kernels::CachePlaces& places, T* cache,
                   const T* values) {
    check(kernels::cuda::cache_copy<true>(shape, places, values, cache, gpu_.stream()),
          "launch a write to a cache");
  }

  template <class T>
  void cache_read(const kernels::CacheAccess& shape, const kernels::CachePlaces& places,
                  const T* cache, T* values) {
    check(kernels::cuda::cache_copy<false>(shape, places, cache, values, gpu_.stream()),
          "launch a read of a cache");
  }

  template <class Float>
  void cached_attention(const kernels::CachedAttention& shape,
                        const kernels::CachedAttentionInputs& inputs, const Float* q,
                        const Float* k, const Float* v, Float* out, float* lse) {
    check(kernels::cuda::cached_attention(shape, inputs, q, k, v, out, lse, gpu_.stream()),
          "launch attention to a cache");
  }

  void copy(const void* from, void* to, int64_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, gpu_.stream()),
          "copy within a GPU");
  }

 private:
  Gpu& gpu_;
};

/// The code of one of `Program::functions`.
using FunctionBody = std::function<void(Worker&, Collectives&)>;

class Machine final : public Node {
 public:
  explicit Machine(std::initializer_list<FunctionBody> functions,
                   std::vector<SelfCheck> checks = {})
      : Node(on_gpu(functions), kernels::cuda::convert_float_keys, std::move(checks)) {}

 private:
  static std::vector<GpuFunction> on_gpu(std::initializer_list<FunctionBody> bodies) {
    std::vector<GpuFunction> functions;
    for (const FunctionBody& body : bodies) {
      functions.emplace_back([body](Gpu& gpu, Collectives& collectives) {
        Worker worker(gpu);
        body(worker, collectives);
      });
    }
    return functions;
  }
};

}  // namespace meshc::runtime::cuda
