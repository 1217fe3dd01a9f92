# The installed tree, which may be moved, and its .deb and tarball. It has the build folder's shape.
include(CMakePackageConfigHelpers)

set_target_properties(meshc meshc-opt PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(meshc meshc-opt meshc_compiler PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS meshc meshc_compiler EXPORT meshc-targets
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS meshc-opt DESTINATION bin)
foreach(part clients library engine engine_cpu engine_cuda cudnn hdf5 parquet)
  if(TARGET meshc_${part})
    install(TARGETS meshc_${part} DESTINATION lib)
  endif()
endforeach()
install(FILES tools/scripts/tokenize_files.py DESTINATION share/meshc)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/meshc)
install(DIRECTORY docs DESTINATION share/doc/meshc)
install(DIRECTORY ${PROJECT_BINARY_DIR}/generated/ DESTINATION share/doc/meshc/reference
        FILES_MATCHING PATTERN *.md)

foreach(plugin cudnn hdf5)
  if(TARGET meshc_${plugin})
    set_target_properties(meshc_${plugin} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endforeach()
if(TARGET meshc_parquet)
  get_target_property(arrow meshc_parquet LINK_LIBRARIES)
  file(GLOB arrow_licenses ${MESHC_ARROW_ROOT}-*.dist-info/licenses/*)
  if(arrow_licenses)
    # A wheel's libraries belong to no system package, so they come along.
    install(FILES ${arrow} DESTINATION lib/meshc)
    install(FILES ${arrow_licenses} DESTINATION share/doc/meshc/arrow)
    set_target_properties(meshc_parquet PROPERTIES INSTALL_RPATH $ORIGIN/meshc)
  else()
    set_target_properties(meshc_parquet PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endif()

write_basic_package_version_file(meshc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT meshc-targets NAMESPACE meshc:: DESTINATION lib/cmake/meshc)
install(FILES tools/cmake/meshc-config.cmake tools/cmake/functions.cmake
              ${PROJECT_BINARY_DIR}/meshc-config-version.cmake
        DESTINATION lib/cmake/meshc)

# dpkg-shlibdeps finds what meshc loads. These are what it compiles and links programs with.
set(depends "g++ (>= 4:12)" libfmt-dev)
get_target_property(cluster meshc_cluster INTERFACE_COMPILE_DEFINITIONS)
set(libraries HWLOC MPI GLOO)
set(packages libhwloc-dev libopenmpi-dev libgloo-dev)
foreach(library package IN ZIP_LISTS libraries packages)
  if(MESHC_WITH_${library} IN_LIST cluster)
    list(APPEND depends ${package})
  endif()
endforeach()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_PACKAGE_CONTACT "meshc maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "SPMD sharding compiler for models with named dimensions")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "meshc checks a model's layout on a mesh of devices, and compiles a training executable.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_GENERATOR DEB TGZ)
include(CPack)
