#include "runtime/cuda/node.h"

#include <future>

#include "runtime/cuda/preflight.h"
#include "runtime/mesh.h"

namespace meshc::runtime::cuda {
namespace {

class OpenGpu final : public Device {
 public:
  OpenGpu(Gpu& gpu, const Node::Step& step) : gpu_(gpu), step_(step) {}

  void write(int64_t offset, const void* from, int64_t bytes) override {
    gpu_.write(offset, from, bytes);
  }
  void read(int64_t offset, void* to, int64_t bytes) override { gpu_.read(offset, to, bytes); }
  void step(Collectives& collectives) override { step_(gpu_, collectives); }
  Collectives& collectives() override { return gpu_.collectives(); }
  int64_t allocated_bytes() const override { return gpu_.program().arena_bytes; }

 private:
  Gpu& gpu_;
  const Node::Step& step_;
};

}  // namespace

void Node::prepare(const Program& program, const RunSettings& settings) {
  program_ = program;
  preflight(program_);
  // Creating a context loads every kernel of cuBLASLt and NCCL, so the GPUs start side by side.
  std::vector<std::future<std::unique_ptr<Gpu>>> starting(device_count(program_.mesh));
  for (int rank = 0; auto& gpu : starting) {
    gpu = std::async(std::launch::async, [this, &settings, rank = rank++] {
      check(cudaSetDevice(rank), "select a GPU");
      cudaStream_t stream = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
      const Owned<cudaStream_t, cudaStreamDestroy> owner(stream);
      for (const Check run_check : checks_) run_check(stream);
      return std::make_unique<Gpu>(program_, rank, settings.tf32, communicators_, convert_);
    });
  }
  for (auto& gpu : starting) gpus_.push_back(gpu.get());
  communicators_.connect(program_);
}

std::unique_ptr<Device> Node::open(int rank) {
  check(cudaSetDevice(rank), "select a GPU");
  return std::make_unique<OpenGpu>(*gpus_[rank], step_);
}

}  // namespace meshc::runtime::cuda
