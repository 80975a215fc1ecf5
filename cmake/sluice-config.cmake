# find_package(sluice) gives sluice::sluice, the library, and sluice::cli, the command.
# With COMPONENTS mpi it gives sluice::mpi too, for a host that passes its own communicator.
include(${CMAKE_CURRENT_LIST_DIR}/sluice-targets.cmake)

if(mpi IN_LIST sluice_FIND_COMPONENTS AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/sluice-mpi-targets.cmake)
  find_package(MPI QUIET COMPONENTS CXX)
  set(sluice_mpi_FOUND ${MPI_CXX_FOUND})
endif()
if(sluice_mpi_FOUND)
  include(${CMAKE_CURRENT_LIST_DIR}/sluice-mpi-targets.cmake)
endif()

foreach(sluice_component IN LISTS sluice_FIND_COMPONENTS)
  if(sluice_FIND_REQUIRED_${sluice_component} AND NOT sluice_${sluice_component}_FOUND)
    set(sluice_FOUND FALSE)
    string(CONCAT sluice_NOT_FOUND_MESSAGE "The component ${sluice_component} is missing. The only "
                  "one is mpi, which needs MPI both here and where sluice was built.")
  endif()
endforeach()
