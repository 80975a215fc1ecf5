cmake_minimum_required(VERSION 3.25)
project(fetching_project LANGUAGES CXX)
enable_testing()

include(fetch_sluice.cmake)  # From docs/install.md.

add_executable(train train.cc)
target_link_libraries(train PRIVATE sluice::sluice)

add_test(NAME trains COMMAND train)
set_tests_properties(trains PROPERTIES PASS_REGULAR_EXPRESSION "^accuracy 0\\.8")
