find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(ASIO_INCLUDE_DIR asio/io_context.hpp REQUIRED)
include(launch/libraries.cmake)
if(NOT MESHC_MINIMAL)
  include(data/plugins/plugins.cmake)
endif()
if(CUDAToolkit_FOUND)
  include(engine/cuda/nccl.cmake)
  if(NOT TARGET NCCL::NCCL)
    message(WARNING "The CUDA target is left out: ${NCCL_PROBLEM}")
  endif()
endif()

# The compiler, and a model that is built as a library, are shared objects.
add_compile_options(-fPIC -fno-semantic-interposition)

# A folder may include those on its right, and whatever they may.
meshc_folder(runtime/base               USES kernels)
meshc_folder(runtime/base/files         USES runtime/base)
meshc_folder(runtime/base/safetensors   USES runtime/base/files)
meshc_folder(runtime/base/tensors       USES runtime/base)

meshc_folder(runtime/collectives        USES runtime/base/files)
meshc_folder(runtime/collectives/links  USES runtime/collectives)
meshc_folder(runtime/launch             USES runtime/collectives/links)

meshc_folder(runtime/engine/device      USES runtime/base/tensors runtime/collectives)
meshc_folder(runtime/engine/weights     USES runtime/engine/device runtime/base/safetensors)
meshc_folder(runtime/engine             USES runtime/engine/weights)
meshc_folder(runtime/engine/cpu         USES runtime/engine kernels/cpu/simd)
if(TARGET NCCL::NCCL)
  meshc_folder(runtime/engine/cuda/cudnn USES kernels/cuda/attention CHECK_ONLY)
  meshc_folder(runtime/engine/cuda      USES runtime/engine/device runtime/engine/cuda/cudnn)
  include(engine/cuda/cudnn/cudnn.cmake)
endif()

meshc_folder(runtime/data/sources       USES runtime/base/tensors)
meshc_folder(runtime/data/shuffle       USES runtime/base/tensors)
meshc_folder(runtime/data/formats       USES runtime/data/sources runtime/base/safetensors)
meshc_folder(runtime/data/plugins       USES runtime/data/formats CHECK_ONLY)
meshc_folder(runtime/data/tables        USES runtime/data/formats runtime/data/shuffle)
meshc_folder(runtime/data/recipes       USES runtime/data/tables)
meshc_folder(runtime/data/text          USES runtime/data/formats)
meshc_folder(runtime/data               USES runtime/data/recipes runtime/data/text)

meshc_folder(runtime/decoding           USES runtime/engine runtime/data/recipes)
meshc_folder(runtime/client/checkpoints USES runtime/engine runtime/launch)
meshc_folder(runtime/client             USES runtime/client/checkpoints runtime/data)
meshc_folder(runtime/training           USES runtime/client)
meshc_folder(runtime/prediction         USES runtime/client)
meshc_folder(runtime/generation         USES runtime/client runtime/decoding)
meshc_folder(runtime/library            USES runtime/decoding)

# An executable links the clients, one target and the engine, and takes from each what it calls.
meshc_archive(meshc_engine FOLDERS runtime/engine)
meshc_archive(meshc_engine_cpu ABOVE meshc_engine FOLDERS runtime/engine/cpu)
meshc_archive(meshc_clients ABOVE meshc_engine
  FOLDERS runtime/training runtime/prediction runtime/generation runtime/data/plugins)
# A shared library links this in the place of the clients.
meshc_archive(meshc_library ABOVE meshc_engine FOLDERS runtime/library)

# fmt is linked, because as headers alone it would take most of the time that each file needs.
target_link_libraries(meshc_runtime_base
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(meshc_runtime_collectives_links PRIVATE meshc_cluster)
target_link_libraries(meshc_runtime_launch PRIVATE meshc_cluster)
target_include_directories(meshc_runtime_launch SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_link_libraries(meshc_runtime_client PRIVATE CLI11::CLI11)
get_target_property(simd meshc_kernels_cpu_simd MESHC_OBJECTS)
target_sources(meshc_engine_cpu PRIVATE ${simd})
if(TARGET meshc_runtime_engine_cuda)
  # Host code only. It names no CUDA library: programs link NVIDIA's, and tests link the emulator.
  meshc_archive(meshc_engine_cuda ABOVE meshc_engine FOLDERS runtime/engine/cuda)
  target_include_directories(meshc_runtime_engine_cuda SYSTEM PUBLIC
    ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
endif()

# These hold the loops that must be vectorised.
set_source_files_properties(base/safetensors/dtype.cc collectives/combine.cc
  data/formats/byte_tokens.cc PROPERTIES COMPILE_OPTIONS -O3)
# Without contraction, random numbers have the same bits on every machine.
set_source_files_properties(base/tensors/random.cc
  PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=off;-fno-math-errno;-fno-trapping-math")
# The assembler puts the helper's source into this file's object.
file(GLOB helper CONFIGURE_DEPENDS data/text/helper/*.py)
set_source_files_properties(data/text/helper_source.cc
  PROPERTIES OBJECT_DEPENDS "${helper}" SKIP_UNITY_BUILD_INCLUSION ON)
# It serves only start-up.
set_source_files_properties(engine/cpu/program_lists.cc PROPERTIES COMPILE_OPTIONS -O0)
