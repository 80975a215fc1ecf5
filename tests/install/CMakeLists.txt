add_test(NAME SlowInstall.TheReadmeAndTheTutorialWorkWithAnInstalledTree
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed_tree ${PROJECT_BINARY_DIR})
add_test(NAME SlowInstall.TheDebianPackageHasItsDependenciesAndRunsTheExamples
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/debian_package ${PROJECT_BINARY_DIR})
