# The package, laid out in build/python/sluice so that PYTHONPATH=build/python imports it.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "sluice's Python package needs Python 3.11 or later, with its headers. On "
                      "Debian and Ubuntu, they are in python3-dev.")
endif()
# Queried on every configure, since a cached folder may belong to another interpreter.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/sluice)
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(sluice_python NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(sluice_python PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sluice_python PRIVATE sluice::sluice Boost::context Threads::Threads)
set_target_properties(sluice_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# Modules are symlinked, so that an edit needs no build. Remove stale links first.
file(GLOB old_links ${package}/*.py)
file(REMOVE ${package}/py.typed ${old_links})
file(MAKE_DIRECTORY ${package}/_lib)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py sluice/*.py sluice/py.typed)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/sluice ${package}/_lib/sluice SYMBOLIC)

set(stubs __init__.pyi nn.pyi ops.pyi optim.pyi)
list(TRANSFORM stubs PREPEND ${package}/_native/)
nanobind_add_stub(sluice_stubs MODULE sluice._native RECURSIVE INCLUDE_PRIVATE OUTPUT_PATH ${package}
                  OUTPUT ${stubs} PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS sluice_python)

# Every build has this target, so that tools/lint checks it.
add_library(sluice_no_mpi MODULE ${PROJECT_SOURCE_DIR}/src/loading/no_mpi.cc)
target_include_directories(sluice_no_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include)
if(SLUICE_FOR_BUNDLING)
  target_compile_definitions(sluice PRIVATE SLUICE_BUNDLED)
endif()

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
endif()
