# The command, build/sluice. Its target is sluice_cli because the library's target is sluice.
file(GLOB sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(sluice_cli ${sources})
target_link_libraries(sluice_cli PRIVATE sluice::sluice CLI11::CLI11 nlohmann_json::nlohmann_json
                                         Threads::Threads)
target_link_options(sluice_cli PRIVATE LINKER:--export-dynamic-symbol=sluice_is_the_command)
add_executable(sluice::cli ALIAS sluice_cli)
# Every exported inline function would cost a symbol lookup at startup.
set_target_properties(sluice_cli PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
if(TARGET sluice_mpi)
  add_dependencies(sluice_cli sluice_mpi)
endif()
set_target_properties(sluice_cli PROPERTIES OUTPUT_NAME sluice EXPORT_NAME cli
                                            RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(SLUICE_BUILD_EXAMPLES AND NOT SLUICE_SANITIZE)
  add_subdirectory(bench)
endif()
