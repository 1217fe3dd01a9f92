// Stands in for the plug-in of cuDNN, in plain loops. Where the real one is built, that must find
// each graph valid for an A100, an H100 and a B200.
#include "runtime/engine/cuda/cudnn/cudnn.h"

#include <dlfcn.h>

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "tests/emulator/floats.h"
#include "tests/emulator/machine.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/streams.h"

namespace meshc::runtime::cuda {
namespace {

using namespace emulator;
using kernels::cuda::PlainTensors;
using Row = std::vector<double>;

/// Beyond this depth only Hopper has a backward pass.
constexpr int64_t kDepthOfAnyGpu = 128;

void validate([[maybe_unused]] const CudnnProblem& problem) {
#ifdef MESHC_REAL_CUDNN
  static void* const plugin = dlopen(MESHC_REAL_CUDNN, RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) fault(dlerror());
  const auto real =
      reinterpret_cast<decltype(&meshc_validate_cudnn_1)>(dlsym(plugin, "meshc_validate_cudnn_1"));
  for (const int capability : {80, 90, 100}) {
    std::string refusal;
    real(problem, capability, refusal);
    if (!refusal.empty() && (problem.depth <= kDepthOfAnyGpu || capability == 90)) {
      fault("cuDNN finds a graph invalid for sm_" + std::to_string(capability) + ": " + refusal);
    }
  }
#endif
}

double dot(const Row& a, const Row& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

void add(Row& sum, double weight, const Row& terms) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * terms[i];
}

template <class Float>
struct Run {
  template <class T = Float>
  T* place(const void* tensor, HeadStrides strides, int64_t head, int64_t row, Use use) const {
    const int64_t count = sizeof(T) == sizeof(float) ? 1 : problem.depth;
    T* first = static_cast<T*>(const_cast<void*>(tensor)) + (entry * strides.batch) +
               (head * strides.head) + (row * strides.row);
    require(count == 1 || reinterpret_cast<uintptr_t>(first) % 16 == 0,
            "a row is less aligned than cuDNN needs");
    touch_global(use, first, count * sizeof(T));
    return first;
  }

  Row read(const void* tensor, HeadStrides strides, int64_t head, int64_t row) const {
    const Float* first = place(tensor, strides, head, row, Use::read);
    Row values(problem.depth);
    for (int64_t i = 0; i < problem.depth; ++i) values[i] = static_cast<float>(first[i]);
    return values;
  }

  void write(const void* tensor, HeadStrides strides, int64_t head, int64_t row,
             const Row& values) const {
    Float* first = place(tensor, strides, head, row, Use::write);
    for (int64_t i = 0; i < problem.depth; ++i) first[i] = Float(static_cast<float>(values[i]));
  }

  void run_key_head(int64_t key_head) const {
    const auto& strides = problem.strides;
    const int64_t group = problem.heads / problem.key_heads;
    std::vector<Row> k, v, d_k(problem.keys, Row(problem.depth)), d_v = d_k;
    for (int64_t j = 0; j < problem.keys; ++j) {
      k.push_back(read(at.k, strides.k, key_head, j));
      v.push_back(read(at.v, strides.v, key_head, j));
    }
    for (int64_t n = 0; n < group * problem.queries; ++n) {
      const int64_t head = (key_head * group) + (n / problem.queries), i = n % problem.queries;
      const Row q = read(at.q, strides.q, head, i);
      Row scores(problem.causal ? std::min(i + 1, problem.keys) : problem.keys), sum(problem.depth);
      for (size_t j = 0; j < scores.size(); ++j) scores[j] = problem.scale * dot(q, k[j]);
      float& lse =
          *place<float>(at.lse, strides.lse, head, i, problem.backward ? Use::read : Use::write);
      if (!problem.backward) {
        const double largest = *std::ranges::max_element(scores);
        double total = 0;
        for (const double score : scores) total += std::exp(score - largest);
        lse = (largest + std::log(total)) * (settings().cudnn == CudnnState::wrong ? M_LOG2E : 1);
        for (size_t j = 0; j < scores.size(); ++j)
          add(sum, std::exp(scores[j] - largest) / total, v[j]);
        write(at.out, strides.out, head, i, sum);
        continue;
      }
      const Row d_out = read(at.d_out, strides.d_out, head, i);
      const double delta = dot(d_out, read(at.out, strides.out, head, i));
      for (size_t j = 0; j < scores.size(); ++j) {
        const double p = std::exp(scores[j] - lse);
        const double d_s = problem.scale * p * (dot(d_out, v[j]) - delta);
        add(sum, d_s, k[j]);
        add(d_k[j], d_s, q);
        add(d_v[j], p, d_out);
      }
      write(at.d_q, strides.d_q, head, i, sum);
    }
    for (int64_t j = 0; problem.backward && j < problem.keys; ++j) {
      write(at.d_k, strides.d_k, key_head, j, d_k[j]);
      write(at.d_v, strides.d_v, key_head, j, d_v[j]);
    }
  }

  const CudnnProblem& problem;
  const PlainTensors& at;
  int64_t entry;
};

class EmulatedGraph final : public CudnnGraph {
 public:
  explicit EmulatedGraph(const CudnnProblem& problem) : problem_(problem) {}

  /// As the front end's source sizes it: delta, then d_s or d_q, then d_k and d_v by query head.
  int64_t workspace_bytes() const override {
    if (!problem_.backward) return 0;
    const auto tiled = [](int64_t count) { return (count + 127) / 128 * 128; };
    const bool stores_scores = problem_.repeatable && settings().capability == 90;
    const int64_t row = 4 + (stores_scores ? 2 * tiled(problem_.keys) : 4 * problem_.depth);
    const int64_t grouped =
        problem_.heads == problem_.key_heads ? 0 : 4 * problem_.keys * problem_.depth;
    return problem_.batch * problem_.heads * ((tiled(problem_.queries) * row) + grouped);
  }

  void run(const PlainTensors& tensors, void* workspace, cudaStream_t stream) const override {
    const auto lock = lock_machine();
    require_stream(stream);
    require(reinterpret_cast<uintptr_t>(workspace) % 16 == 0, "cuDNN's workspace is misaligned");
    require(reinterpret_cast<uintptr_t>(tensors.lse) % 16 == 0, "cuDNN's `lse` is misaligned");
    const auto work = [=, problem = problem_, bytes = workspace_bytes()] {
      // As another thread, so that an overlap with a tensor shows as a race.
      actor.thread = 1;
      if (bytes != 0) touch_global(Use::write, workspace, bytes);
      std::memset(workspace, 0xff, bytes);
      actor.thread = 0;
      for (int64_t n = 0; n < problem.batch * problem.key_heads; ++n) {
        const int64_t entry = n / problem.key_heads, key_head = n % problem.key_heads;
        problem.precision == kernels::Precision::bf16
            ? Run<Bf16>{problem, tensors, entry}.run_key_head(key_head)
            : Run<F16>{problem, tensors, entry}.run_key_head(key_head);
      }
    };
    enqueue(stream, {.name = "cuDNN's attention", .run = work});
  }

 private:
  CudnnProblem problem_;
};

class EmulatedCudnn final : public Cudnn {
 public:
  std::string version() const override { return "(emulated)"; }

  std::unique_ptr<CudnnGraph> plan(const CudnnProblem& problem) override {
    validate(problem);
    if (problem.backward && problem.depth > kDepthOfAnyGpu && settings().capability != 90) {
      throw std::runtime_error("the head is too deep");
    }
    return std::make_unique<EmulatedGraph>(problem);
  }
};

}  // namespace

void meshc_open_cudnn_1(std::unique_ptr<Cudnn>& opened) {
  if (settings().cudnn == CudnnState::absent) throw std::runtime_error("there is no cuDNN");
  opened = std::make_unique<EmulatedCudnn>();
}

}  // namespace meshc::runtime::cuda
