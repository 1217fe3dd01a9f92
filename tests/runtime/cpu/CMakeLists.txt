meshc_add_unit_test(cpu_target_test
  SOURCES target_test.cc
  LIBRARIES meshc_engine_cpu)
