find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# What every executable links, whatever its target. fmt is linked, because as headers alone it
# would take most of the time that each file needs to compile.
add_library(meshc_runtime STATIC
  checksums.cc
  host_limits.cc
  mesh.cc
  together.cc
  program_table.cc
  checkpoints/checkpoint.cc
  checkpoints/folder.cc
  checkpoints/manifest.cc
  files/atomic_file.cc
  files/fingerprint.cc
  files/json.cc
  files/log_file.cc
  files/mapped_file.cc
  files/paths.cc
  files/shared_file.cc
  safetensors/dtype.cc
  safetensors/layout.cc
  safetensors/reader.cc
  tensors/random.cc
  tensors/slice.cc
  tensors/transfer.cc
  training/checkpointer.cc
  training/device_threads.cc
  training/evaluation_plan.cc
  training/evaluator.cc
  training/facts.cc
  training/inspect_data.cc
  training/job.cc
  training/metrics.cc
  training/mllog.cc
  training/options.cc
  training/outputs.cc
  training/prediction_inputs.cc
  training/predictions.cc
  training/progress.cc
  training/saving.cc
  training/schedule.cc
  training/statistics.cc
  training/stats.cc
  training/stepper.cc
  training/stop_signal.cc
  training/trace.cc
  training/train.cc
  weights/config.cc
  weights/given_weights.cc
  weights/initialize.cc
  weights/shards.cc
  weights/variable_writer.cc
  weights/verify.cc)
target_link_libraries(meshc_runtime
  PUBLIC meshc_kernels Threads::Threads
  PRIVATE fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
# These hold the loops that must be vectorised.
set_source_files_properties(data/formats/byte_tokens.cc safetensors/dtype.cc
  PROPERTIES COMPILE_OPTIONS -O3)
# Without contraction, random numbers have the same bits on every machine.
set_source_files_properties(tensors/random.cc
  PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-math-errno;-fno-trapping-math")

add_subdirectory(collectives)
add_subdirectory(data)
add_subdirectory(launch)
meshc_unity(meshc_runtime)

add_subdirectory(cpu)
if(CUDAToolkit_FOUND)
  add_subdirectory(cuda)
endif()
