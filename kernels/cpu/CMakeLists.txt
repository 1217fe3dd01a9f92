add_library(meshc_kernels_cpu STATIC
  attention.cc attention_scratch.cc instruction_set.cc parallel.cc product.cc scatter.cc)
target_link_libraries(meshc_kernels_cpu PUBLIC meshc_kernels)
set_source_files_properties(scatter.cc PROPERTIES COMPILE_OPTIONS -O3)

# simd/ is compiled once per InstructionSet, and the choice among them is made at run time.
function(meshc_add_instruction_set name)
  add_library(meshc_simd_${name} OBJECT
    simd/attention_forward.cc simd/attention_backward.cc simd/product.cc)
  target_link_libraries(meshc_simd_${name} PRIVATE meshc_kernels)
  target_compile_definitions(meshc_simd_${name} PRIVATE MESHC_SIMD=${name})
  target_compile_options(meshc_simd_${name} PRIVATE
    -O3 -ffp-contract=fast -fno-trapping-math ${ARGN})
  target_sources(meshc_kernels_cpu PRIVATE $<TARGET_OBJECTS:meshc_simd_${name}>)
endfunction()

meshc_add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  meshc_add_instruction_set(avx2 -mavx2 -mfma)
  meshc_add_instruction_set(avx512
    -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
endif()
