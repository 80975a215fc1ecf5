# sluice_python_tests(PREFIX PATTERN LABEL ARGUMENT...): one test for each file. The arguments go to
# add_test().
function(sluice_python_tests prefix pattern label)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python SLUICE_COMMAND=$<TARGET_FILE:sluice_cli>
                  PYTHONPYCACHEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/bytecode)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    add_test(NAME ${prefix}.${name} ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
             COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties(${prefix}.${name} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}")
  endforeach()
endfunction()

find_package(Python REQUIRED COMPONENTS Interpreter)
sluice_python_tests(Python test_*.py python)
# CTest leaves these out unless it is given `-C torch`, as by `tools/test torch`.
sluice_python_tests(BesideTorch beside_torch/test_*.py torch CONFIGURATIONS torch)
