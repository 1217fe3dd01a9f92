#include "runtime/client/common_options.h"

#include <algorithm>
#include <array>

#include "runtime/base/checksums.h"
#include "runtime/base/host_limits.h"
#include "runtime/base/messages.h"

namespace meshc::runtime {
namespace {

constexpr std::array kAttentionKernels{"repeatable", "fastest", "own"};
constexpr Bounds<int> kThreads{1, 4096, "a whole number from 1 to 4096"};
constexpr Bounds<double> kTimeout{1, 1e6, "from 1 to 1000000 seconds"};

}  // namespace

void add_weight_flags(Flags& flags, CommonOptions& options) {
  const Flag init = flags.path("--init", "DIR", options.init,
                               "Load weights from a folder in Hugging Face's layout");
  flags
      .toggle("--init-partial", options.init_partial, true,
              "Initialize the tensors that --init lacks, and a head of another size")
      .needs(init);
  flags
      .path("--adapter", "DIR", options.adapter,
            "Load a PEFT adapter, or merge it in a build without --lora")
      .needs(init);
}

void add_device_flags(Flags& flags, RunSettings& settings) {
  settings.threads = usable_cores();
  flags
      .number("--threads", settings.threads, kThreads,
              "CPU threads, shared among the process's devices; default: all usable cores")
      .default_text("");
  flags.toggle("--no-graphs", settings.graphs, false,
               "On a GPU, launch kernels one by one instead of as a CUDA graph");
  flags.toggle("--tf32", settings.tf32, true, "On a GPU, let f32 matrix products round to TF32");
  const auto choose_attention = [&settings](const std::string& name) {
    const auto* found = std::ranges::find(kAttentionKernels, name);
    if (found == kAttentionKernels.end()) refuse("--attention", "repeatable, fastest or own", name);
    settings.attention = static_cast<AttentionKernels>(found - kAttentionKernels.begin());
  };
  flags
      .value("--attention", "KERNELS",
             "On a GPU: repeatable, or fastest, which may not repeat its bits, use cuDNN; own does "
             "not",
             choose_attention)
      .default_text(kAttentionKernels[0]);
}

void add_launch_flags(Flags& flags, LaunchOptions& options) {
  flags.word("--backend", "NAME", options.backend,
             "local, mpi, gloo or nccl; or by mesh dimension: model=nccl,batch=mpi");
  flags.word("--rendezvous", "DIR", options.rendezvous,
             "A shared folder through which ranks find each other without MPI");
  flags
      .number("--timeout", options.timeout_seconds, kTimeout,
              "End the job within this time if a rank is missing or stalled")
      .placeholder("SECONDS");
  flags.toggle("--doctor", options.doctor, true,
               "Test the launcher, devices and network, then exit");
}

Facts common_facts(const Program& program, const CommonOptions& options) {
  return {{"the build", program.model + " " + to_hex(program.fingerprint)},
          {"--seed", fmt::to_string(options.seed)},
          {"--init", given(!options.init.empty())},
          {"--adapter", given(!options.adapter.empty())},
          {"--tf32", given(options.run.tf32)},
          {"--attention", kAttentionKernels[static_cast<int>(options.run.attention)]},
          {"--no-graphs", given(!options.run.graphs)}};
}

}  // namespace meshc::runtime
