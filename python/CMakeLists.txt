# The package, laid out in build/python/sluice so that PYTHONPATH=build/python imports it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/sluice)
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(sluice_python NB_SUPPRESS_WARNINGS ${sources})
target_include_directories(sluice_python PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sluice_python PRIVATE sluice::sluice Boost::context Threads::Threads)
set_target_properties(sluice_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sluice sluice/*.py sluice/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sluice/${module} ${package}/${module} SYMBOLIC)
endforeach()

set(stubs __init__.pyi nn.pyi ops.pyi optim.pyi)
list(TRANSFORM stubs PREPEND ${package}/_native/)
nanobind_add_stub(sluice_stubs MODULE sluice._native RECURSIVE INCLUDE_PRIVATE OUTPUT_PATH ${package}
                  OUTPUT ${stubs} PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS sluice_python)
