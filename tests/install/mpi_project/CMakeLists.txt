cmake_minimum_required(VERSION 3.25)
project(mpi_project LANGUAGES CXX)

find_package(sluice 1.0 REQUIRED COMPONENTS mpi)
add_executable(host host.cc)
target_link_libraries(host PRIVATE sluice::mpi)
