find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# What every executable links, whatever its target. Its dependencies are headers only.
add_library(meshc_runtime STATIC
  mesh.cc
  collectives/barrier.cc
  collectives/combine.cc
  collectives/shared_memory.cc)
target_link_libraries(meshc_runtime
  PUBLIC meshc_kernels Threads::Threads
  PRIVATE fmt::fmt-header-only CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(collectives/combine.cc PROPERTIES COMPILE_OPTIONS -O3)

add_subdirectory(cpu)
if(CUDAToolkit_FOUND)
  add_subdirectory(cuda)
endif()
