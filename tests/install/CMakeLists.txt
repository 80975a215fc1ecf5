add_test(NAME SlowInstall.TheTreeIsInstalledAndMoved
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_and_move ${PROJECT_BINARY_DIR} ${installed})
set_tests_properties(SlowInstall.TheTreeIsInstalledAndMoved PROPERTIES FIXTURES_SETUP installed)

add_test(NAME SlowInstall.TheInstalledTreeIsWhole
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed_tree ${installed})
set_tests_properties(SlowInstall.TheInstalledTreeIsWhole PROPERTIES FIXTURES_REQUIRED installed)

add_test(NAME SlowInstall.TheDebianPackageHasItsDependenciesAndRunsTheExamples
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/debian_package ${PROJECT_BINARY_DIR})
