find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

# The compiler. Models that it loads, and users' tests, find the language and the layers here.
add_library(meshc_compiler SHARED
  build/build.cc
  build/free_settings.cc
  build/output.cc
  check/check.cc
  check/evaluation.cc
  check/explain.cc
  check/fixes.cc
  check/manifest.cc
  check/placement.cc
  check/remedies.cc
  check/reserve.cc
  check/strategies.cc
  check/validation.cc
  driver/cache.cc
  driver/commands.cc
  driver/crash.cc
  driver/depfile.cc
  driver/diagnostics.cc
  driver/executable.cc
  driver/model_source.cc
  driver/options.cc
  driver/settings.cc
  driver/toolchain.cc
  estimate/calibrate.cc
  estimate/estimate.cc
  estimate/hardware.cc
  estimate/simulate.cc
  estimate/work.cc
  formats/ci.cc
  formats/json.cc
  formats/text.cc
  plan/moves.cc
  plan/plan.cc
  plan/profile.cc
  plan/search.cc
  plan/seeds.cc
  plan/space.cc
  plan/trials.cc
  report/collectives.cc
  report/memory.cc
  report/page.cc
  report/report.cc
  report/sources.cc
  report/tensors.cc
  report/timeline.cc
  verify/comparison.cc
  verify/trial.cc
  verify/verify.cc
  # For `meshc verify`. The whole runtime would bring MPI and Gloo into the compiler.
  ../runtime/files/json.cc
  ../runtime/files/mapped_file.cc
  ../runtime/safetensors/dtype.cc
  ../runtime/safetensors/reader.cc)
add_library(meshc::compiler ALIAS meshc_compiler)
set_target_properties(meshc_compiler PROPERTIES OUTPUT_NAME meshc EXPORT_NAME compiler)
target_precompile_headers(meshc_compiler REUSE_FROM meshc_ir)
target_compile_features(meshc_compiler PUBLIC cxx_std_20)
foreach(folder tools ir models)
  target_include_directories(meshc_compiler PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${folder}/include>)
endforeach()
target_include_directories(meshc_compiler SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_link_libraries(meshc_compiler
  PRIVATE meshc_passes meshc_dsl meshc_models CLI11::CLI11 fmt::fmt-header-only
          nlohmann_json::nlohmann_json)
# Calls within the library need no look-up when it starts.
target_link_options(meshc_compiler PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)

set(toolchain MESHC_CXX="${CMAKE_CXX_COMPILER}")
# gold links a program in half of the default linker's time.
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=gold MESHC_HAS_GOLD)
if(MESHC_HAS_GOLD)
  list(APPEND toolchain MESHC_LINKER="-fuse-ld=gold")
endif()
if(MESHC_SANITIZE)
  # The checks of member accesses would double the time of each test. The sanitizers call dlopen
  # for the program, so its search path must be of the kind that is inherited.
  list(APPEND sanitize -fno-sanitize=null,alignment,vptr)
  list(JOIN sanitize " " flags)
  list(APPEND toolchain MESHC_SANITIZE="${flags} -Wl,--disable-new-dtags")
  target_link_options(meshc_compiler INTERFACE -fsanitize=${MESHC_SANITIZE})
endif()
set(cluster "$<JOIN:$<TARGET_PROPERTY:meshc_cluster,INTERFACE_LINK_LIBRARIES>,:>")
list(APPEND toolchain MESHC_RUNTIME_LIBRARIES="$<TARGET_FILE:fmt::fmt>:${cluster}")
if(TARGET meshc_runtime_cuda)
  list(APPEND toolchain MESHC_NVCC="${CUDAToolkit_NVCC_EXECUTABLE}" MESHC_NCCL="${NCCL_LIBRARY}"
       MESHC_NCCL_INCLUDE="${NCCL_INCLUDE_DIR}" MESHC_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
  add_dependencies(meshc_compiler meshc_runtime_cuda)
endif()
set_source_files_properties(driver/toolchain.cc PROPERTIES COMPILE_DEFINITIONS "${toolchain}")
set_source_files_properties(driver/options.cc
  PROPERTIES COMPILE_DEFINITIONS MESHC_VERSION="${PROJECT_VERSION}")
add_dependencies(meshc_compiler meshc_runtime meshc_runtime_cpu meshc_kernels_cpu)
if(TARGET meshc_plugins)
  add_dependencies(meshc_compiler meshc_plugins)
endif()
meshc_unity(meshc_compiler)

add_executable(meshc meshc.cc)
add_executable(meshc::meshc ALIAS meshc)
target_include_directories(meshc PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(meshc PRIVATE meshc_compiler)

add_executable(meshc-opt meshc_opt.cc)
target_link_libraries(meshc-opt PRIVATE meshc_passes)

include(cmake/provided_files.cmake)
