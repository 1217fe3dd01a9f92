find_package(nlohmann_json REQUIRED)

# The tests themselves are not worth the time it takes to optimise them.
add_compile_options(-O0)

add_library(meshc_runtime_test_support STATIC support/fake_model.cc support/scratch.cc
  support/thread_world.cc)
target_link_libraries(meshc_runtime_test_support
  PUBLIC meshc_clients GTest::gmock
  PRIVATE nlohmann_json::nlohmann_json)
meshc_unity(meshc_runtime_test_support)

# Objects, because a linker would drop tests that nothing refers to from an archive.
add_library(meshc_collectives_conformance OBJECT collectives/conformance.cc)
target_link_libraries(meshc_collectives_conformance PUBLIC meshc_engine GTest::gtest)

meshc_add_unit_test(shared_memory_test
  SOURCES collectives/shared_memory_test.cc
  LIBRARIES meshc_collectives_conformance)
meshc_add_unit_test(runtime_test
  SOURCES checkpoint_faults_test.cc checkpoint_test.cc data_test.cc disk_progress_test.cc
          host_limits_test.cc manifest_test.cc
          mesh_test.cc outputs_test.cc prediction_test.cc processes_test.cc random_test.cc
          safetensors_test.cc shuffle_test.cc
          slice_test.cc stepper_test.cc text_test.cc training_test.cc weights_test.cc
  LIBRARIES meshc_runtime_test_support meshc_engine_cpu)
target_compile_definitions(runtime_test PRIVATE MESHC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
meshc_add_unit_test(runtime_allocation_test
  SOURCES allocation_test.cc
  LIBRARIES meshc_runtime_test_support)
add_subdirectory(engine)
add_subdirectory(launch)
