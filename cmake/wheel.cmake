# What pip installs beside python/sluice. The command and all of sluice's libraries share one folder.
set(libraries sluice/_lib)
set_target_properties(sluice_python PROPERTIES INSTALL_RPATH $ORIGIN/_lib)
set_target_properties(sluice_cli PROPERTIES INSTALL_RPATH $ORIGIN)
# The system's libraries may be outside the loader's path, as conda's are.
set_target_properties(sluice_python sluice_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS sluice_python DESTINATION sluice)
install(DIRECTORY ${package}/_native DESTINATION sluice)
install(FILES ${PROJECT_SOURCE_DIR}/python/_sluice_command.py DESTINATION .)
install(TARGETS sluice_cli sluice_core sluice_formats sluice_onednn sluice_regex
        DESTINATION ${libraries})

# A wheel cannot hold symlinks, so each library is installed under the name that the loader uses.
set(soversion $<TARGET_PROPERTY:sluice,SOVERSION>)
install(PROGRAMS $<TARGET_FILE:sluice> DESTINATION ${libraries} RENAME libsluice.so.${soversion})
set(as_mpi_component DESTINATION ${libraries} RENAME libsluice_mpi.so.${soversion})
if(SLUICE_FOR_BUNDLING)
  install(PROGRAMS $<TARGET_FILE:sluice_no_mpi> ${as_mpi_component})
elseif(TARGET sluice_mpi)
  install(PROGRAMS $<TARGET_FILE:sluice_mpi> ${as_mpi_component})
endif()
