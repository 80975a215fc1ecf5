# Each NAME.cc here is the executable build/programs/NAME. One with a NAME.pbtxt beside it writes
# that file: `NAME --save FILE`. The target `regenerate_programs` does so for them all.

# The time goes into the library's kernels, so the examples are compiled for a quick build.
add_compile_options(-O0)

add_custom_target(examples)
add_custom_target(regenerate_programs)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sluice::sluice)
  add_dependencies(examples ${name})
  set(serialized ${CMAKE_CURRENT_SOURCE_DIR}/${name}.pbtxt)
  if(EXISTS ${serialized})
    add_custom_target(regenerate_${name} COMMAND ${name} --save ${serialized})
    add_dependencies(regenerate_programs regenerate_${name})
  endif()
endforeach()

# ocr loops over pixels in its own code.
target_compile_options(ocr PRIVATE -O2)

add_library(text_plugin MODULE plugin/text_plugin.cc)
target_link_libraries(text_plugin PRIVATE sluice::sluice)
add_dependencies(examples text_plugin)
