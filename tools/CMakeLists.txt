find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

# From the bottom up. docs/architecture.md says what each holds.
meshc_folder(tools/include/meshc)
meshc_folder(tools/options)
meshc_folder(tools/base       USES tools/include/meshc tools/options passes/compile runtime/base/files)
meshc_folder(tools/toolchain  USES tools/base)
meshc_folder(tools/load       USES tools/toolchain ir/dsl)
meshc_folder(tools/estimate   USES tools/load)
meshc_folder(tools/check      USES tools/estimate)
meshc_folder(tools/build      USES tools/check)
meshc_folder(tools/verify     USES tools/check runtime/base/safetensors runtime/base/tensors)
meshc_folder(tools/plan       USES tools/check)
meshc_folder(tools/formats    USES tools/plan)
meshc_folder(tools/report     USES tools/formats)
meshc_folder(tools/cli        USES tools/build tools/verify tools/report EXCLUDE meshc.cc meshc_opt.cc)

meshc_reuse_mlir_headers(tools/base tools/toolchain tools/load tools/estimate tools/check tools/build
                         tools/verify tools/plan tools/formats tools/report tools/cli)
target_include_directories(meshc_tools_include_meshc INTERFACE include)
target_link_libraries(meshc_tools_options PRIVATE meshc_mlir CLI11::CLI11)
target_compile_definitions(meshc_tools_options PRIVATE MESHC_VERSION="${PROJECT_VERSION}")
target_include_directories(meshc_tools_base SYSTEM PUBLIC ${TOML_INCLUDE_DIR})
target_link_libraries(meshc_tools_load PUBLIC meshc_models)

# The compiler. Models that it loads, and users' tests, find the language and the layers here.
add_library(meshc_compiler SHARED)
meshc_add_folders(meshc_compiler tools/cli)
target_link_libraries(meshc_compiler PRIVATE meshc_models)
add_library(meshc::compiler ALIAS meshc_compiler)
set_target_properties(meshc_compiler PROPERTIES OUTPUT_NAME meshc EXPORT_NAME compiler)
target_compile_features(meshc_compiler PUBLIC cxx_std_20)
foreach(folder tools ir models)
  target_include_directories(meshc_compiler PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${folder}/include>)
endforeach()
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
list(APPEND toolchain MESHC_FMT="$<TARGET_FILE:fmt::fmt>" MESHC_CLUSTER_LIBRARIES="${cluster}")
if(TARGET meshc_engine_cuda)
  list(APPEND toolchain MESHC_NVCC="${CUDAToolkit_NVCC_EXECUTABLE}" MESHC_NCCL="${NCCL_LIBRARY}"
       MESHC_NCCL_INCLUDE="${NCCL_INCLUDE_DIR}" MESHC_CUDA_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}")
  add_dependencies(meshc_compiler meshc_engine_cuda)
endif()
target_compile_definitions(meshc_tools_toolchain PRIVATE ${toolchain})
add_dependencies(meshc_compiler meshc_clients meshc_library meshc_engine_cpu)
if(TARGET meshc_plugins)
  add_dependencies(meshc_compiler meshc_plugins)
endif()

add_executable(meshc cli/meshc.cc)
add_executable(meshc::meshc ALIAS meshc)
target_include_directories(meshc PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(meshc PRIVATE meshc_compiler)

add_executable(meshc-opt cli/meshc_opt.cc)
meshc_add_folders(meshc-opt passes/compile)

add_subdirectory(bench)
include(cmake/provided_files.cmake)
