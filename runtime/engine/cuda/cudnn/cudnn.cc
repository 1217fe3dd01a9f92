#include "runtime/engine/cuda/cudnn/cudnn.h"

#include <cudnn_frontend.h>

#include <stdexcept>
#include <unordered_map>

namespace meshc::runtime::cuda {
namespace {

namespace frontend = cudnn_frontend;
using frontend::graph::Graph;
using frontend::graph::Tensor_attributes;
using kernels::cuda::PerTensor;
using kernels::cuda::PlainTensors;

void require(frontend::error_t status) {
  if (status.is_bad()) throw std::runtime_error(status.get_message());
}

void require(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw std::runtime_error(cudnnGetErrorString(status));
}

/// A tensor's identifier is one more than its position in `PerTensor`.
constexpr PerTensor<int64_t> kIdentifiers{1, 2, 3, 4, 5, 6, 7, 8, 9};

void describe(const CudnnProblem& problem, Graph& graph) {
  using frontend::DataType_t;
  const bool is_bf16 = problem.precision == kernels::Precision::bf16;
  graph.set_io_data_type(is_bf16 ? DataType_t::BFLOAT16 : DataType_t::HALF)
      .set_intermediate_data_type(DataType_t::FLOAT)
      .set_compute_data_type(DataType_t::FLOAT);

  const auto shape = [&](Tensor_attributes& tensor, int64_t id) -> Tensor_attributes& {
    const PerTensor<int64_t>& ids = kIdentifiers;
    const bool of_keys = id == ids.k || id == ids.v || id == ids.d_k || id == ids.d_v;
    const auto [batch, head, row] = problem.strides.all()[id - 1];
    if (id == ids.lse) tensor.set_data_type(DataType_t::FLOAT);
    return tensor.set_uid(id)
        .set_dim({problem.batch, of_keys ? problem.key_heads : problem.heads,
                  of_keys ? problem.keys : problem.queries, id == ids.lse ? 1 : problem.depth})
        .set_stride({batch, head, row, 1});
  };
  const auto input = [&](int64_t id) {
    Tensor_attributes tensor;
    return graph.tensor(shape(tensor, id));
  };
  const auto output = [&](const std::shared_ptr<Tensor_attributes>& tensor, int64_t id) {
    shape(*tensor, id).set_output(true);
  };

  const auto q = input(kIdentifiers.q), k = input(kIdentifiers.k), v = input(kIdentifiers.v);
  if (!problem.backward) {
    frontend::graph::SDPA_attributes options;
    options.set_generate_stats(true).set_attn_scale(problem.scale).set_causal_mask(problem.causal);
    const auto [out, lse] = graph.sdpa(q, k, v, options);
    output(out, kIdentifiers.out);
    output(lse, kIdentifiers.lse);
    return;
  }
  frontend::graph::SDPA_backward_attributes options;
  options.set_attn_scale(problem.scale)
      .set_causal_mask(problem.causal)
      .set_deterministic_algorithm(problem.repeatable);
  const auto [d_q, d_k, d_v] =
      graph.sdpa_backward(q, k, v, input(kIdentifiers.out), input(kIdentifiers.d_out),
                          input(kIdentifiers.lse), options);
  output(d_q, kIdentifiers.d_q);
  output(d_k, kIdentifiers.d_k);
  output(d_v, kIdentifiers.d_v);
}

class BuiltGraph final : public CudnnGraph {
 public:
  /// Takes the heuristic's first choice: timing candidates would make the bits vary between runs.
  BuiltGraph(const CudnnProblem& problem, cudnnHandle_t handle)
      : handle_(handle), count_(problem.backward ? PlainTensors::kCount : PlainTensors::kForward) {
    describe(problem, graph_);
    require(graph_.validate());
    require(graph_.build_operation_graph(handle));
    require(graph_.create_execution_plans({frontend::HeurMode_t::A}));
    if (problem.repeatable) {
      graph_.deselect_numeric_notes({frontend::NumericalNote_t::NONDETERMINISTIC});
    }
    require(graph_.check_support(handle));
    require(graph_.build_plans(handle));
    require(graph_.get_workspace_size(workspace_bytes_));
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const PlainTensors& tensors, void* workspace, cudaStream_t stream) const override {
    std::unordered_map<int64_t, void*> places;
    for (size_t i = 0; i < count_; ++i) {
      places[kIdentifiers.all()[i]] = const_cast<void*>(tensors.all()[i]);
    }
    require(cudnnSetStream(handle_, stream));
    require(graph_.execute(handle_, places, workspace));
  }

 private:
  cudnnHandle_t handle_;
  size_t count_;
  Graph graph_;
  int64_t workspace_bytes_ = 0;
};

class OpenCudnn final : public Cudnn {
 public:
  OpenCudnn() {
    // Earlier ones read the output's gradient with the output's strides.
    if (cudnnGetVersion() < 90501) throw std::runtime_error("cuDNN is older than 9.5.1");
    require(cudnnCreate(&handle_));
  }
  ~OpenCudnn() override { cudnnDestroy(handle_); }

  std::string version() const override {
    const size_t code = cudnnGetVersion();
    return std::to_string(code / 10000) + '.' + std::to_string(code / 100 % 100) + '.' +
           std::to_string(code % 100);
  }

  std::unique_ptr<CudnnGraph> plan(const CudnnProblem& problem) override {
    return std::make_unique<BuiltGraph>(problem, handle_);
  }

 private:
  cudnnHandle_t handle_ = nullptr;
};

}  // namespace

[[gnu::visibility("default")]] void meshc_open_cudnn_1(std::unique_ptr<Cudnn>& opened) {
  opened = std::make_unique<OpenCudnn>();
}

[[gnu::visibility("default")]] void meshc_validate_cudnn_1(const CudnnProblem& problem,
                                                           int capability, std::string& refusal) {
  Graph graph;
  graph.set_sm_version(capability);
  describe(problem, graph);
  if (frontend::error_t status = graph.validate(); status.is_bad()) refusal = status.get_message();
}

}  // namespace meshc::runtime::cuda
