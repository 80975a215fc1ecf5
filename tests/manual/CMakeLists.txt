# Every example of the manual is run. follow_page.py says which test runs which kind of block.
include(fragments.cmake)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(APPEND pages ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(fragments ${PROJECT_BINARY_DIR}/fragments)
foreach(page IN LISTS pages)
  write_fragments(${page} ${fragments})
endforeach()
if(TARGET manual_test)
  target_include_directories(manual_test PRIVATE ${fragments} ${PROJECT_SOURCE_DIR}/src)
  # An example often names a value only to show what a call gives.
  target_compile_options(manual_test PRIVATE -Wno-unused-variable -Wno-unused-but-set-variable)
endif()

if(SLUICE_INSTALL)
  foreach(page IN LISTS pages)
    get_filename_component(stem ${page} NAME_WE)
    add_test(NAME SlowManual.${stem} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/follow ${installed} ${page})
    set_tests_properties(SlowManual.${stem} PROPERTIES FIXTURES_REQUIRED installed LABELS manual
                                                       SKIP_RETURN_CODE 77)
  endforeach()
endif()
