target_sources(meshc_runtime PRIVATE world.cc)
