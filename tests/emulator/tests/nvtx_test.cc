// Listens to NVTX as a profiler does.
#define NVTX_NO_IMPL
#include <gmock/gmock.h>
#include <nvtx3/nvToolsExt.h>

#include <string>
#include <vector>

#include "runtime/engine/cuda/node.h"

namespace {

/// Null on the threads of other tests.
thread_local std::vector<std::string>* heard = nullptr;

int push(const char* name) {
  if (heard != nullptr) heard->emplace_back(name);
  return 0;
}

int pop() { return push("end"); }

int attach(NvtxGetExportTableFunc_t export_table) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}

}  // namespace

NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = attach;

namespace meshc::runtime::cuda {
namespace {

TEST(Nvtx, EachLabelIsARangeUntilTheNext) {
  const auto step = [](Gpu& gpu, Collectives&) {
    gpu.timeline().label("model.cc:1");
    gpu.timeline().label("model.cc:2");
  };
  Node node({step}, nullptr);
  node.prepare({.arch = "sm_90"}, {});
  const auto device = node.open(0);
  std::vector<std::string> calls;
  heard = &calls;
  device->call(0, device->collectives());
  heard = nullptr;
  EXPECT_THAT(calls, ::testing::ElementsAre("model.cc:1", "end", "model.cc:2", "end"));
}

}  // namespace
}  // namespace meshc::runtime::cuda
