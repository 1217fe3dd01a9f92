meshc_add_unit_test(cpu_kernels_test
  SOURCES attention_reference_test.cc attention_test.cc parallel_test.cc product_test.cc
          scatter_test.cc
  LIBRARIES meshc_engine_cpu)
