# A model may be built as a shared library.
add_compile_options(-fPIC -fno-semantic-interposition)

meshc_folder(kernels)
meshc_folder(kernels/cpu            USES kernels)
meshc_folder(kernels/cpu/simd       USES kernels/cpu CHECK_ONLY)
meshc_folder(kernels/cuda           USES kernels)
meshc_folder(kernels/cuda/attention USES kernels/cuda)

set_source_files_properties(cpu/scatter.cc PROPERTIES COMPILE_OPTIONS -O3)

# Compiles cpu/simd for one InstructionSet, with any further flags.
function(meshc_compile_simd target set)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cpu/simd/*.cc)
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE meshc_kernels)
  target_compile_definitions(${target} PRIVATE MESHC_SIMD=${set})
  target_compile_options(${target} PRIVATE -O3 -ffp-contract=fast -fno-trapping-math ${ARGN})
  meshc_unity(${target})
endfunction()

# The choice among the sets is made at run time.
function(meshc_add_instruction_set set)
  meshc_compile_simd(meshc_simd_${set} ${set} ${ARGN})
  set_property(TARGET meshc_kernels_cpu_simd APPEND PROPERTY
    MESHC_OBJECTS $<TARGET_OBJECTS:meshc_simd_${set}>)
endfunction()

meshc_add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  meshc_add_instruction_set(avx2 -mavx2 -mfma)
  foreach(set avx512 avx512_bf16 amx)
    meshc_add_instruction_set(${set}
      -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  endforeach()
endif()
