add_library(vector_kernel_tests OBJECT
  attention_test.cc cache_test.cc convolution_test.cc product_test.cc routing_test.cc)
target_link_libraries(vector_kernel_tests PRIVATE meshc_kernels GTest::gtest)
meshc_unity(vector_kernel_tests)

meshc_add_unit_test(cpu_kernels_test
  SOURCES attention_reference_test.cc halves_test.cc parallel_test.cc scatter_test.cc variants.cc
  LIBRARIES vector_kernel_tests meshc_engine_cpu)
target_compile_definitions(cpu_kernels_test PRIVATE MESHC_IS_MODELLED=false)

# The same tests of the sets that this CPU may lack. Their vectors are made of narrower ones, and
# model/ has their other instructions.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  meshc_add_unit_test(modelled_kernels_test SOURCES variants.cc
    LIBRARIES vector_kernel_tests meshc_kernels_cpu meshc_simd_baseline meshc_simd_avx2)
  target_compile_definitions(modelled_kernels_test PRIVATE MESHC_IS_MODELLED=true)
  foreach(set avx512 avx512_bf16 amx)
    meshc_compile_simd(modelled_${set} ${set} -O2 -Wno-psabi)
    target_include_directories(modelled_${set} BEFORE PRIVATE model)
    target_link_libraries(modelled_kernels_test PRIVATE modelled_${set})
  endforeach()
endif()
