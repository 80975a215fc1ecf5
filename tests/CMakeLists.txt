find_package(GTest REQUIRED)
include(GoogleTest)

# Test code is large and runs once, so it is compiled for a quick build.
add_compile_options(-O0)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
add_compile_definitions(SLUICE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# sluice_tests(NAME DEPENDENCY...): the folder tests/NAME as the executable NAME_test.
function(sluice_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/*_test.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       NO_PRETTY_VALUES PROPERTIES LABELS ${name})
endfunction()

sluice_tests(base sluice_base)
sluice_tests(runtime sluice_runtime)
target_sources(runtime_test PRIVATE runtime/tsan_suppressions.cc)
sluice_tests(tensor sluice_tensor)
sluice_tests(io sluice_io)
target_sources(io_test PRIVATE support/folder_sync.cc)
sluice_tests(program sluice_language)
sluice_tests(kernels sluice_language sluice_executor)
# The kernels' tests again at each width of vectors, with oneDNN held to the same.
set(vector_widths 128 256 512)
set(onednn_sets SSE41 AVX2 ALL)
foreach(bits isa IN ZIP_LISTS vector_widths onednn_sets)
  add_test(NAME VectorWidth.${bits} COMMAND kernels_test --gtest_brief=1 --gtest_filter=-*Slow*)
  set_tests_properties(VectorWidth.${bits} PROPERTIES LABELS kernels
                       ENVIRONMENT "SLUICE_VECTOR_BITS=${bits};ONEDNN_MAX_CPU_ISA=${isa}")
endforeach()
sluice_tests(ir sluice_language)
sluice_tests(passes sluice_language sluice_executor)
target_sources(passes_test PRIVATE passes/random_tensors.cc fuzz/random_program.cc)
sluice_tests(compiler sluice_language)
sluice_tests(native sluice_language sluice_executor)
target_sources(native_test PRIVATE native/random_computation.cc passes/random_tensors.cc)
sluice_tests(executor sluice_language sluice_executor)
target_sources(executor_test PRIVATE runtime/tsan_suppressions.cc support/folder_sync.cc)
sluice_tests(allocation sluice_language sluice_executor)
sluice_tests(builder sluice_language sluice_executor)
sluice_tests(fluid sluice_language sluice_executor)
sluice_tests(onnx sluice_language sluice_executor)
sluice_tests(language sluice_language sluice_executor)
target_sources(language_test PRIVATE fuzz/round_trip.cc)

sluice_tests(released sluice_language sluice_executor)
add_executable(record_release EXCLUDE_FROM_ALL released/record.cc)
target_link_libraries(record_release PRIVATE sluice::sluice)

sluice_tests(cli sluice::sluice PNG::PNG JPEG::JPEG nlohmann_json::nlohmann_json)
add_dependencies(cli_test sluice_cli)
target_compile_definitions(cli_test PRIVATE SLUICE_COMMAND="$<TARGET_FILE:sluice_cli>")

sluice_tests(hosts sluice::sluice Boost::headers)
add_subdirectory(hosts)

if(TARGET sluice_mpi AND MPIEXEC_EXECUTABLE)
  sluice_tests(mpi sluice::mpi fmt::fmt)
  add_dependencies(mpi_test sluice_cli)
  target_include_directories(mpi_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(mpi_test PRIVATE SLUICE_COMMAND="$<TARGET_FILE:sluice_cli>"
                                              SLUICE_MPIRUN="${MPIEXEC_EXECUTABLE}")
endif()

if(SLUICE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

set(installed ${CMAKE_CURRENT_BINARY_DIR}/installed)
if(SLUICE_INSTALL)
  add_subdirectory(install)
endif()

sluice_tests(manual sluice::sluice fmt::fmt PNG::PNG JPEG::JPEG)
add_subdirectory(manual)

if(SLUICE_BUILD_EXAMPLES)
  sluice_tests(programs sluice::sluice fmt::fmt)
  if(TARGET programs_test)
    add_dependencies(programs_test examples)
    target_include_directories(programs_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
    add_subdirectory(programs/plugins)
    target_compile_definitions(programs_test
                               PRIVATE SLUICE_EXAMPLES_DIR="${PROJECT_BINARY_DIR}/programs")
  endif()
endif()

add_subdirectory(fuzz)
