meshc_add_unit_test(cpu_target_test
  SOURCES host_test.cc target_test.cc
  LIBRARIES meshc_runtime_cpu)
