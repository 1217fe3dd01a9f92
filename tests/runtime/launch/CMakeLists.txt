meshc_add_unit_test(launch_test
  SOURCES ../collectives/combine_test.cc launcher_test.cc failure_detection_test.cc
  LIBRARIES meshc_clients)

get_target_property(cluster_libraries meshc_cluster INTERFACE_COMPILE_DEFINITIONS)
if(NOT MESHC_WITH_MPI IN_LIST cluster_libraries OR NOT MESHC_WITH_GLOO IN_LIST cluster_libraries)
  return()
endif()
add_executable(cluster_test ../collectives/cluster_test.cc)
set_target_properties(cluster_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(cluster_test PRIVATE meshc_collectives_conformance meshc_clients)
set(run_ranks mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca pml ob1
              --mca btl self,vader -np 6 $<TARGET_FILE:cluster_test> --gtest_brief)
foreach(backend mpi gloo x=gloo,y=mpi)
  add_test(NAME cluster_test:${backend} COMMAND ${run_ranks} --gtest_filter=-Timeout.* ${backend} 60)
endforeach()
add_test(NAME cluster_test:timeout COMMAND ${run_ranks} --gtest_filter=Timeout.* mpi 5)
