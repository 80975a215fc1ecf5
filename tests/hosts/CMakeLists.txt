# One host, linked in several ways. Each is the executable host_NAME.
add_library(host_habits OBJECT host.cc)
target_link_libraries(host_habits PRIVATE sluice::sluice)

function(sluice_host name)
  add_executable(host_${name} $<TARGET_OBJECTS:host_habits>)
  target_link_libraries(host_${name} PRIVATE -Wl,--no-as-needed ${ARGN})
  # The older kind of run path would lend itself to sluice, which must find its parts alone.
  target_link_options(host_${name} PRIVATE LINKER:--enable-new-dtags)
  add_dependencies(hosts_test host_${name})
endfunction()

add_library(other_versions SHARED other_versions.cc)
sluice_host(plain sluice::sluice)
sluice_host(openmp sluice::sluice -l:libgomp.so.1)
sluice_host(others_first other_versions sluice::sluice)
sluice_host(others_last sluice::sluice other_versions)
sluice_host(own_allocator other_versions sluice::sluice)
target_sources(host_own_allocator PRIVATE own_allocator.cc)
sluice_host(own_onednn sluice::sluice sluice_dnnl)
target_sources(host_own_onednn PRIVATE own_onednn.cc)

if(NOT SLUICE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_definitions(hosts_test PRIVATE SLUICE_HAS_UNSANITIZED_HOSTS)
  # GNU ld exports whatever the shared C++ library defines too.
  set(static_cxx -fuse-ld=bfd -static-libstdc++)
  sluice_host(static_cxx ${static_cxx} sluice::sluice)
  sluice_host(static_cxx_and_others ${static_cxx} other_versions sluice::sluice)
  sluice_host(hidden_cxx_and_others ${static_cxx} -Wl,--exclude-libs,libstdc++.a other_versions sluice::sluice)
  foreach(name IN ITEMS static_cxx static_cxx_and_others hidden_cxx_and_others)
    target_sources(host_${name} PRIVATE calls_once.cc)
  endforeach()

  add_library(static_cxx_plugin MODULE $<TARGET_OBJECTS:host_habits>)
  target_link_libraries(static_cxx_plugin PRIVATE ${static_cxx} sluice::sluice)
  add_executable(host_of_plugin loads_plugin.cc)
  target_link_libraries(host_of_plugin PRIVATE -Wl,--as-needed ${CMAKE_DL_LIBS})
  add_dependencies(hosts_test static_cxx_plugin host_of_plugin)

  add_executable(host_sanitized host.cc)
  target_compile_options(host_sanitized PRIVATE -fsanitize=address)
  target_link_libraries(host_sanitized PRIVATE -fsanitize=address sluice::sluice)
  add_dependencies(hosts_test host_sanitized)
endif()

set(schema ${PROJECT_SOURCE_DIR}/proto/sluice/program.proto)
add_custom_command(OUTPUT sluice/program.pb.cc sluice/program.pb.h DEPENDS ${schema}
                   COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --cpp_out=. ${schema})
add_custom_target(host_schema DEPENDS sluice/program.pb.h)
sluice_host(own_schema sluice::sluice protobuf::libprotobuf)
add_dependencies(host_own_schema host_schema)
target_sources(host_own_schema PRIVATE own_schema.cc sluice/program.pb.cc)
target_include_directories(host_own_schema SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(sluice/program.pb.cc PROPERTIES COMPILE_OPTIONS -w)
set_target_properties(host_own_schema PROPERTIES UNITY_BUILD OFF)

add_dependencies(hosts_test sluice_cli)
target_compile_definitions(
  hosts_test PRIVATE SLUICE_HOSTS="${CMAKE_CURRENT_BINARY_DIR}" SLUICE_NM="${CMAKE_NM}"
                     SLUICE_COMMAND="$<TARGET_FILE:sluice_cli>"
                     SLUICE_LIBRARY="$<TARGET_FILE:sluice>")
