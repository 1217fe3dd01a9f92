#include "runtime/engine/cuda/cudnn_attention.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>

#include "runtime/base/messages.h"
#include "runtime/engine/cuda/cudnn_problem.h"
#include "runtime/engine/cuda/resources.h"

namespace meshc::runtime::cuda {
namespace {

using kernels::cuda::PlainTensors;

/// The largest divisor of `count` that is at most `most`, or else 1.
int64_t divisor_up_to(int64_t count, int64_t most) {
  int64_t divisor = std::clamp<int64_t>(most, 1, count);
  while (count % divisor != 0) --divisor;
  return divisor;
}

/// Cuts `piece` to at most 1 / `factor` of its size, if it can, or else as far as it can.
bool shrink(CudnnProblem& piece, const CudnnProblem& whole, double factor) {
  const auto fewer = [&](int64_t all, int64_t own) {
    return divisor_up_to(all, std::min(own - 1, static_cast<int64_t>(own / factor)));
  };
  if (piece.batch > 1) {
    piece.batch = fewer(whole.batch, piece.batch);
    return true;
  }
  if (piece.key_heads == 1) return false;
  piece.key_heads = fewer(whole.key_heads, piece.key_heads);
  piece.heads = piece.key_heads * (whole.heads / whole.key_heads);
  piece.strides.lse.batch = piece.heads * piece.queries;
  return true;
}

/// cuDNN wants 16 bytes of `lse` too, whose rows may have any length.
bool starts_aligned(const CudnnProblem& piece, const CudnnProblem& whole) {
  constexpr int64_t kFloats = 4;
  const HeadStrides lse = whole.strides.lse;
  if (piece.heads < whole.heads && piece.heads * lse.head % kFloats != 0) return false;
  return piece.batch == whole.batch || piece.batch * lse.batch % kFloats == 0;
}

}  // namespace

CudnnAttention::CudnnAttention(std::span<const kernels::Attention> shapes, AttentionKernels wanted,
                               std::span<const SelfCheck> checks, int64_t forward_workspace_bytes)
    : repeatable_(wanted != AttentionKernels::fastest), plans_(shapes.size()) {
  const auto is_wide = [](const auto& shape) { return shape.precision == kernels::Precision::f32; };
  if (std::ranges::all_of(shapes, is_wide)) return;
  std::string reason =
      "cuDNN takes no mask, bias, dropout, split sequence or unusual head size here";
  try {
    if (wanted == AttentionKernels::own) fail("--attention asks for them");
    if (std::ranges::any_of(shapes, &kernels::Attention::is_plain)) open(checks);
  } catch (const std::exception& error) {
    library_.reset();
    reason = error.what();
  }
  size_t served = 0;
  for (size_t i = 0; library_ && i < shapes.size(); ++i) {
    const kernels::Attention& shape = shapes[i];
    if (!shape.is_plain) continue;
    try {
      Plan planned =
          plan(shape, shape.workspace_bytes != 0 ? shape.workspace_bytes : forward_workspace_bytes);
      if (!checked_.contains(kind_of(shape))) fail("it declines the self-check");
      plans_[i] = std::move(planned);
      ++served;
    } catch (const std::exception& error) {
      reason = fmt::format("cuDNN cannot run one: {}", error.what());
    }
  }
  const std::string own = fmt::format("meshc's own kernels, because {}", reason);
  summary_ = served == 0 ? own
             : served == shapes.size()
                 ? fmt::format("cuDNN {}", library_->version())
                 : fmt::format("cuDNN {} for {} of {} kinds of call, and otherwise on {}",
                               library_->version(), served, shapes.size(), own);
}

CudnnAttention::Kind CudnnAttention::kind_of(const kernels::Attention& shape) {
  return {shape.precision, shape.depth, shape.causal, shape.workspace_bytes != 0};
}

void CudnnAttention::open(std::span<const SelfCheck> checks) {
  void* plugin = dlopen("libmeshc_cudnn.so", RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin == nullptr ? nullptr : dlsym(plugin, "meshc_open_cudnn_1");
  if (entry == nullptr) fail("cuDNN does not load: {}", dlerror());
  reinterpret_cast<decltype(&meshc_open_cudnn_1)>(entry)(library_);

  const auto stream = create_stream();
  // They must outlive their work.
  std::vector<Plan> trials;
  const auto on_cudnn = [&](const kernels::Attention& shape, const PlainTensors& tensors,
                            std::span<std::byte> workspace) {
    try {
      trials.push_back(plan(shape, std::ssize(workspace)));
    } catch (const std::exception&) {
      return false;
    }
    trials.back().run(tensors, workspace.data(), stream.get());
    checked_.insert(kind_of(shape));
    return true;
  };
  try {
    for (const SelfCheck run_check : checks) run_check(stream.get(), on_cudnn);
  } catch (const std::exception& error) {
    fail("cuDNN {} FAILS THE SELF-CHECK: {}", library_->version(), error.what());
  }
}

/// To repeat its bits on Hopper, cuDNN stores the scores' gradient, so only some heads fit at once.
CudnnAttention::Plan CudnnAttention::plan(const kernels::Attention& shape,
                                          int64_t workspace_bytes) {
  const CudnnProblem whole = cudnn_problem(shape, repeatable_);
  for (CudnnProblem piece = whole;;) {
    std::unique_ptr<CudnnGraph> graph = library_->plan(piece);
    const int64_t needed = graph->workspace_bytes();
    if (needed <= workspace_bytes) {
      if (!starts_aligned(piece, whole)) fail("its pieces need a length that 4 divides");
      return {whole, piece, std::move(graph)};
    }
    if (!shrink(piece, whole, static_cast<double>(needed) / workspace_bytes)) {
      fail("it needs {} bytes of workspace, and has {}; `--attention fastest` needs less", needed,
           workspace_bytes);
    }
  }
}

void CudnnAttention::run(int index, const PlainTensors& tensors, void* workspace,
                         cudaStream_t stream) const {
  plans_[index]->run(tensors, workspace, stream);
}

void CudnnAttention::Plan::run(const PlainTensors& all, void* workspace,
                               cudaStream_t stream) const {
  const auto& strides = whole.strides;
  for (int64_t entry = 0; entry < whole.batch; entry += piece.batch) {
    for (int64_t key_head = 0; key_head < whole.key_heads; key_head += piece.key_heads) {
      const int64_t head = key_head * (whole.heads / whole.key_heads);
      const auto at = [&](const void* tensor, HeadStrides own, int64_t own_head, int bytes = 2) {
        const int64_t offset = bytes * ((entry * own.batch) + (own_head * own.head));
        return tensor == nullptr ? nullptr : static_cast<const std::byte*>(tensor) + offset;
      };
      graph->run({at(all.q, strides.q, head), at(all.k, strides.k, key_head),
                  at(all.v, strides.v, key_head), at(all.out, strides.out, head),
                  at(all.lse, strides.lse, head, sizeof(float)), at(all.d_out, strides.d_out, head),
                  at(all.d_q, strides.d_q, head), at(all.d_k, strides.d_k, key_head),
                  at(all.d_v, strides.d_v, key_head)},
                 workspace, stream);
    }
  }
}

}  // namespace meshc::runtime::cuda
