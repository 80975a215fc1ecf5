# What `cmake --install` gives. The installed tree may be moved, since every path in it is relative.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(sluice_cli PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_command})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sluice)
install(TARGETS sluice sluice_cli EXPORT sluice-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS sluice_core sluice_formats sluice_onednn sluice_regex
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT sluice-targets NAMESPACE sluice:: DESTINATION ${package_folder})
if(TARGET sluice_mpi)
  install(TARGETS sluice_mpi EXPORT sluice-mpi-targets)
  install(EXPORT sluice-mpi-targets NAMESPACE sluice:: DESTINATION ${package_folder})
endif()

write_basic_package_version_file(sluice-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/sluice-config.cmake ${PROJECT_BINARY_DIR}/sluice-config-version.cmake
        DESTINATION ${package_folder})

set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${pkgconfig_folder}
           OUTPUT_VARIABLE prefix_from_pkgconfig)
file(RELATIVE_PATH includes_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH libraries_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
configure_file(cmake/sluice.pc.in sluice.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sluice.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES tools/cli/sluice.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES tools/cli/completion.bash RENAME sluice
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

install(DIRECTORY include/sluice TYPE INCLUDE)
install(FILES proto/sluice/program.proto proto/sluice/snapshot.proto
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/sluice)
install(DIRECTORY programs DESTINATION ${CMAKE_INSTALL_DATADIR}/sluice
        PATTERN CMakeLists.txt EXCLUDE)
install(DIRECTORY tools/editors DESTINATION ${CMAKE_INSTALL_DATADIR}/sluice)
install(FILES README.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
