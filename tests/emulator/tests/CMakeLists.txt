meshc_add_unit_test(cuda_runtime_test
  SOURCES collectives_test.cc environment.cc node_test.cc nvtx_test.cc placement_test.cc
          step_test.cc streams_test.cc
  LIBRARIES meshc_emulator meshc_collectives_conformance)

meshc_add_unit_test(emulator_test
  SOURCES capture_faults_test.cc environment.cc kernel_faults_test.cc library_faults_test.cc
          tensor_cores_test.cc
  LIBRARIES meshc_emulator)

set_source_files_properties(collectives_test.cc kernel_faults_test.cc step_test.cc
  tensor_cores_test.cc PROPERTIES COMPILE_OPTIONS "${device_flags}")
