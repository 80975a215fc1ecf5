foreach(plugin IN ITEMS other_release_plugin throwing_plugin)
  add_library(${plugin} MODULE faulty_plugin.cc)
  target_link_libraries(${plugin} PRIVATE sluice::sluice)
endforeach()
target_compile_definitions(other_release_plugin PRIVATE SLUICE_OTHER_RELEASE)

add_dependencies(programs_test other_release_plugin throwing_plugin sluice_cli)
target_compile_definitions(
  programs_test
  PRIVATE SLUICE_LIBRARY="$<TARGET_FILE:sluice>"
          SLUICE_OTHER_RELEASE_PLUGIN="$<TARGET_FILE:other_release_plugin>"
          SLUICE_THROWING_PLUGIN="$<TARGET_FILE:throwing_plugin>")
