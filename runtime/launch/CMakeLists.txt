include(libraries.cmake)
target_link_libraries(meshc_runtime PRIVATE meshc_cluster)
target_sources(meshc_runtime PRIVATE binding.cc flags.cc world.cc)
