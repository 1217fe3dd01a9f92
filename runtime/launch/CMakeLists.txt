include(libraries.cmake)
target_link_libraries(meshc_runtime PRIVATE meshc_cluster)
target_sources(meshc_runtime PRIVATE
  backends.cc
  binding.cc
  cluster.cc
  doctor.cc
  ending.cc
  launcher.cc
  lifeline.cc
  line.cc
  meeting.cc
  message.cc
  network.cc
  referee.cc
  rendezvous.cc
  timing.cc
  verdict.cc
  world.cc)
