meshc_folder(kernels)
meshc_folder(kernels/cpu            USES kernels)
meshc_folder(kernels/cpu/simd       USES kernels/cpu CHECK_ONLY)
meshc_folder(kernels/cuda           USES kernels)
meshc_folder(kernels/cuda/attention USES kernels/cuda)

set_source_files_properties(cpu/scatter.cc PROPERTIES COMPILE_OPTIONS -O3)

# cpu/simd is compiled once per InstructionSet, and the choice among them is made at run time.
function(meshc_add_instruction_set name)
  file(GLOB sources CONFIGURE_DEPENDS cpu/simd/*.cc)
  add_library(meshc_simd_${name} OBJECT ${sources})
  target_link_libraries(meshc_simd_${name} PRIVATE meshc_kernels)
  target_compile_definitions(meshc_simd_${name} PRIVATE MESHC_SIMD=${name})
  target_compile_options(meshc_simd_${name} PRIVATE
    -O3 -ffp-contract=fast -fno-trapping-math ${ARGN})
  set_property(TARGET meshc_kernels_cpu_simd APPEND PROPERTY
    MESHC_OBJECTS $<TARGET_OBJECTS:meshc_simd_${name}>)
endfunction()

meshc_add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  meshc_add_instruction_set(avx2 -mavx2 -mfma)
  meshc_add_instruction_set(avx512
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
endif()
