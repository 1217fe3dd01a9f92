// All that a generated CUDA program includes.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>

#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/attention_gradient.cuh"
#include "kernels/cuda/float_keys.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/product.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/scatter.cuh"
#include "kernels/random.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/node.h"
#include "runtime/mesh.h"

namespace meshc::runtime::cuda {

using kernels::cuda::Grid;

/// What a step does on one GPU. Every call only queues work, and every pointer is a device pointer.
class Worker {
 public:
  explicit Worker(const Gpu& gpu) : gpu_(gpu) {}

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
  void label(const char* /*name*/) {}

  template <class Kernel, class... Arguments>
  void launch(Kernel kernel, Grid grid, const Arguments&... arguments) {
    check(kernels::cuda::launch_grid(kernel, grid, gpu_.stream(), arguments...), "launch a kernel");
  }

  void product(int index, const float* a, const float* b, float* c) {
    if (gpu_.products().planned(index)) {
      gpu_.products().run(index, a, b, c);
    } else {
      check(kernels::cuda::product(gpu_.program().products[index], a, b, c, gpu_.stream()),
            "launch a matrix product");
    }
  }

  void attention(int index, const kernels::AttentionInputs& inputs, float* out, float* lse) {
    const kernels::Attention& shape = gpu_.program().attentions[index];
    check(kernels::cuda::attention(shape, inputs, out, lse, gpu_.stream()), "launch attention");
  }

  void attention_gradient(int index, const kernels::AttentionInputs& inputs,
                          const kernels::AttentionGradients& gradients) {
    const kernels::Attention& shape = gpu_.program().attentions[index];
    check(kernels::cuda::attention_gradient(shape, inputs, gradients, gpu_.stream()),
          "launch attention's gradient");
  }

  void scatter(const kernels::Scatter& shape, const int32_t* ids, const float* updates,
               float* table) {
    check(kernels::cuda::scatter(shape, ids, updates, table, gpu_.stream()), "launch a scatter");
  }

  void copy(const void* from, void* to, int64_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, gpu_.stream()),
          "copy within a GPU");
  }

 private:
  const Gpu& gpu_;
};

class Machine final : public Node {
 public:
  template <class Function>
  explicit Machine(Function step, std::chrono::milliseconds deadline = std::chrono::minutes(10))
      : Node(
            [step](Gpu& gpu, Collectives& collectives) {
              Worker worker(gpu);
              step(worker, collectives);
            },
            kernels::cuda::convert_float_keys, deadline) {}
};

}  // namespace meshc::runtime::cuda
