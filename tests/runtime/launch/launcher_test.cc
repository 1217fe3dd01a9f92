#include "runtime/launch/launcher.h"

#include <gmock/gmock.h>

#include <map>

#include "runtime/launch/backends.h"

namespace meshc::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Variables = std::map<std::string, std::string>;
using enum Backend;

const Variables kTorchrun{{"RANK", "5"},
                          {"WORLD_SIZE", "8"},
                          {"LOCAL_WORLD_SIZE", "4"},
                          {"MASTER_ADDR", "node1"},
                          {"MASTER_PORT", "29500"}};
const Variables kOpenMpi{{"OMPI_COMM_WORLD_RANK", "1"},
                         {"OMPI_COMM_WORLD_SIZE", "2"},
                         {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
                         {"PMIX_RANK", "1"}};
const Variables kHydra{{"PMI_RANK", "2"}, {"PMI_SIZE", "3"}, {"MPI_LOCALRANKID", "0"}};
const Variables kSbatch{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "7"}, {"SLURM_JOB_ID", "41"}};
const Variables kSrun{{"SLURM_PROCID", "6"},
                      {"SLURM_STEP_NUM_TASKS", "7"},
                      {"SLURM_STEP_TASKS_PER_NODE", "2(x3),1"},
                      {"SLURM_JOB_ID", "41"}};

/// Where both set a variable, `inner` wins.
std::optional<Launcher> find(Variables inner, const Variables& outer = {}) {
  inner.insert(outer.begin(), outer.end());
  return find_launcher(
      [&](const char* name) { return inner.contains(name) ? inner.at(name).c_str() : nullptr; });
}

std::string launched_as(const Variables& inner, const Variables& outer = {}) {
  const std::optional<Launcher> found = find(inner, outer);
  if (!found) return "alone";
  return found->name + " " + std::to_string(found->rank) + "/" + std::to_string(found->size);
}

TEST(Launcher, TheInnermostCounts) {
  EXPECT_EQ(launched_as(kTorchrun, kSrun), "torchrun 5/8");
  EXPECT_EQ(launched_as(kTorchrun, kOpenMpi), "torchrun 5/8");
  EXPECT_EQ(launched_as(kOpenMpi, kSrun), "mpirun (Open MPI) 1/2");
  EXPECT_EQ(launched_as(kHydra, kSrun), "mpiexec (PMI) 2/3");
  EXPECT_EQ(launched_as({{"PMI_ID", "3"}, {"PMI_PORT", "node1:4000"}}), "mpiexec (PMI) 3/0");
  EXPECT_EQ(launched_as({{"PMI_RANK", "6"}, {"PMI_SIZE", "7"}}, kSrun), "srun 6/7");
}

TEST(Launcher, StrayVariablesDoNotMakeAProcessWait) {
  EXPECT_EQ(launched_as({}), "alone");
  EXPECT_EQ(launched_as(kSbatch), "alone");
  for (const char* step : {"4294967290", "-5", "batch"}) {
    EXPECT_EQ(launched_as({{"SLURM_STEP_ID", step}}, kSbatch), "alone");
  }
  EXPECT_EQ(launched_as({{"RANK", "1"}}), "alone");
  EXPECT_EQ(launched_as({{"RANK", ""}, {"WORLD_SIZE", ""}}), "alone");
}

TEST(Launcher, OneOfSeveralNeverRunsAlone) {
  const Variables world_of_one{{"RANK", "0"}, {"WORLD_SIZE", "1"}};
  EXPECT_EQ(launched_as(world_of_one, kOpenMpi), "mpirun (Open MPI) 1/2");
  EXPECT_EQ(launched_as(world_of_one, kSrun), "srun 6/7");
  EXPECT_EQ(launched_as({{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"TORCHELASTIC_RUN_ID", "a"}}, kSrun),
            "torchrun 0/1");
  EXPECT_EQ(launched_as({{"SLURM_STEP_ID", "0"}}, kSbatch), "srun 0/7");
  EXPECT_EQ(launched_as({{"SLURM_PROCID", "1"}}, kSbatch), "srun 1/7");
  EXPECT_THAT([] { find({{"SLURM_PROCID", "1"}}); },
              ThrowsMessage<Error>(HasSubstr("set SLURM_NTASKS")));
}

TEST(Launcher, NonsenseIsNamed) {
  for (const char* rank : {"8", "-1", "1x", "99999999999"}) {
    EXPECT_THAT([&] { find({{"RANK", rank}}, kTorchrun); },
                ThrowsMessage<Error>(HasSubstr("RANK should be a number from 0 to 7")));
  }
}

TEST(Launcher, LoopbackOnlyIfAllRanksAreHere) {
  EXPECT_TRUE(find(kOpenMpi)->one_host);
  EXPECT_FALSE(find(kTorchrun)->one_host);
  EXPECT_TRUE(find({{"MASTER_ADDR", "127.0.0.1"}}, kTorchrun)->one_host);
  EXPECT_FALSE(find(kSrun)->one_host);
  EXPECT_TRUE(find({{"SLURM_NNODES", "1"}}, kSrun)->one_host);
  EXPECT_TRUE(find({{"SLURM_STEP_TASKS_PER_NODE", "7"}}, kSrun)->one_host);
}

TEST(Launcher, JobsDifferAndTheirRanksDoNot) {
  EXPECT_EQ(find({{"RANK", "0"}}, kTorchrun)->job, find(kTorchrun)->job);
  EXPECT_NE(find({{"MASTER_PORT", "29501"}}, kTorchrun)->job, find(kTorchrun)->job);
  EXPECT_NE(find({{"SLURM_STEP_ID", "1"}}, kSrun)->job, find(kSrun)->job);
  EXPECT_NE(find({{"I_MPI_HYDRA_UUID", "1"}}, kHydra)->job, find(kHydra)->job);
}

const Mesh kMesh{{"batch", 2}, {"one", 1}, {"model", 2}};
constexpr Libraries kCpu{.mpi = MpiFlavor::open_mpi, .gloo = true};
constexpr Libraries kGpu{.mpi = MpiFlavor::open_mpi, .gloo = true, .nccl = true};

TEST(Backends, DefaultsSuitTheLauncher) {
  const auto first = [](const std::optional<Launcher>& launcher, const Libraries& libraries) {
    return choose_backends("", kMesh, launcher, libraries)[0];
  };
  EXPECT_EQ(first(std::nullopt, kCpu), local);
  EXPECT_EQ(first(find(kOpenMpi), kCpu), mpi);
  EXPECT_EQ(first(find(kOpenMpi), {.gloo = true}), gloo);
  EXPECT_EQ(first(find(kTorchrun, kOpenMpi), kCpu), gloo);
  EXPECT_EQ(first(find(kHydra), kCpu), gloo);
  EXPECT_EQ(first(find(kHydra), {.mpi = MpiFlavor::mpich}), mpi);
  EXPECT_EQ(first(find(kSrun), kCpu), gloo);
  EXPECT_EQ(first(find({{"PMIX_RANK", "6"}}, kSrun), kCpu), mpi);
  EXPECT_EQ(first(find(kSrun), {.nccl = true}), nccl);
}

TEST(Backends, AreMixedByDimension) {
  for (const char* flag : {"model=nccl,batch=mpi", "batch=mpi", "mpi,model=nccl"}) {
    EXPECT_THAT(choose_backends(flag, kMesh, find(kOpenMpi), kGpu), ElementsAre(mpi, local, nccl));
  }
}

TEST(Backends, WhatCannotWorkIsRefusedWithARemedy) {
  const auto expect = [](const char* flag, const Variables& variables, const Libraries& libraries,
                         const char* words) {
    EXPECT_THAT([&] { choose_backends(flag, kMesh, find(variables), libraries); },
                ThrowsMessage<Error>(HasSubstr(words)));
  };
  expect("tcp", kOpenMpi, kCpu, "takes local, mpi, gloo or nccl, not 'tcp'");
  expect("heads=mpi", kOpenMpi, kCpu, "the mesh's dimensions are batch, one, model");
  expect("batch=mpi,batch=gloo", kOpenMpi, kCpu, "twice for batch");
  expect("nccl", kOpenMpi, kCpu, "--target cuda");
  expect("mpi", kOpenMpi, {.gloo = true}, "install libopenmpi-dev");
  expect("", kTorchrun, {}, "install libgloo-dev");
  expect("mpi", kTorchrun, kCpu, "torchrun does not start this executable's MPI");
  expect("mpi", {}, kCpu, "mpirun -np 4");
  expect("local", kOpenMpi, kCpu, "run it without a launcher");
}

}  // namespace
}  // namespace meshc::runtime
