add_library(meshc_runtime_cpu STATIC
  arena.cc features.cc machine.cc program_lists.cc timeline.cc worker.cc)
target_link_libraries(meshc_runtime_cpu
  PUBLIC meshc_kernels_cpu meshc_runtime
  PRIVATE fmt::fmt)
meshc_unity(meshc_runtime_cpu)
# It serves only start-up.
set_source_files_properties(program_lists.cc PROPERTIES COMPILE_OPTIONS -O0)
