# meshc compiles these models itself. This target gives the linter their flags.
file(GLOB cases CONFIGURE_DEPENDS *.cc)
add_library(meshc_cases OBJECT EXCLUDE_FROM_ALL ${cases})
target_link_libraries(meshc_cases PRIVATE meshc_models)
