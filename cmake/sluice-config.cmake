# find_package(sluice) gives sluice::sluice, the library, and sluice::cli, the command.
include(${CMAKE_CURRENT_LIST_DIR}/sluice-targets.cmake)
