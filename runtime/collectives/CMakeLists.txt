target_sources(meshc_runtime PRIVATE
  barrier.cc combine.cc counting.cc exchange.cc exchanger.cc gloo.cc handover.cc mpi.cc
  overlapped.cc shared_memory.cc)
# Its loops must be vectorised.
set_source_files_properties(combine.cc
  TARGET_DIRECTORY meshc_runtime PROPERTIES COMPILE_OPTIONS -O3)
