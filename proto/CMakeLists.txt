# The schemas are installed, so a host may compile them too, and protobuf aborts a process that
# registers a file or a message twice. The library's copies therefore have other names.
set(schemas "")
foreach(name IN ITEMS program snapshot fluid onnx)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sluice/${name}.proto)
  file(READ sluice/${name}.proto schema)
  string(REPLACE "package sluice.proto;" "package sluice.own;" schema "${schema}")
  string(REPLACE "import \"sluice/" "import \"sluice/own/" schema "${schema}")
  file(CONFIGURE OUTPUT sluice/own/${name}.proto CONTENT "${schema}" @ONLY)
  list(APPEND schemas ${CMAKE_CURRENT_BINARY_DIR}/sluice/own/${name}.proto)
endforeach()

list(TRANSFORM schemas REPLACE "proto$" pb.cc OUTPUT_VARIABLE sources)
list(TRANSFORM schemas REPLACE "proto$" pb.h OUTPUT_VARIABLE headers)
add_custom_command(OUTPUT ${sources} ${headers} DEPENDS ${schemas} protobuf::protoc
                   COMMAND protobuf::protoc -I${CMAKE_CURRENT_BINARY_DIR} --cpp_out=. ${schemas})

add_library(sluice_proto STATIC ${sources})
target_include_directories(sluice_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sluice_proto PUBLIC protobuf::libprotobuf)
target_compile_options(sluice_proto PRIVATE -w)
set_target_properties(sluice_proto PROPERTIES UNITY_BUILD OFF CXX_VISIBILITY_PRESET hidden)
set_property(GLOBAL APPEND PROPERTY SLUICE_LAYERS sluice_proto)
