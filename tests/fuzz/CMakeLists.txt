set(schema ${CMAKE_CURRENT_BINARY_DIR}/foreign.desc)
set(foreign ${PROJECT_SOURCE_DIR}/proto/sluice/fluid.proto
            ${PROJECT_SOURCE_DIR}/proto/sluice/onnx.proto)
add_custom_command(OUTPUT ${schema} DEPENDS ${foreign}
                   COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto -o${schema} ${foreign})
add_custom_target(foreign_schemas DEPENDS ${schema})

# The targets are plain functions, which an ordinary test runs on their seeds.
set(program_sources mutate.cc random_program.cc round_trip.cc trial.cc verifier.cc source.cc
                    snapshot.cc foreign.cc fluid.cc onnx.cc text.cc)
target_sources(executor_test PRIVATE files.cc ${program_sources} seeds_test.cc property_test.cc)
target_compile_definitions(executor_test PRIVATE SLUICE_FOREIGN_SCHEMAS="${schema}")
add_dependencies(executor_test foreign_schemas)

if(NOT SLUICE_SANITIZE MATCHES fuzzer)
  return()
endif()

# These take the longest to optimize, and are not what is being fuzzed.
foreach(layer sluice_kernels sluice_builder sluice_proto)
  target_compile_options(${layer} PRIVATE -O0)
endforeach()

add_library(file_targets STATIC files.cc)
target_link_libraries(file_targets PUBLIC sluice_io)
add_library(program_targets STATIC ${program_sources})
target_link_libraries(program_targets PUBLIC sluice_executor sluice_language)
target_compile_definitions(program_targets PRIVATE SLUICE_FOREIGN_SCHEMAS="${schema}")
add_dependencies(program_targets foreign_schemas)
target_compile_options(program_targets PRIVATE -fno-sanitize=fuzzer-no-link)

foreach(name npy idx csv safetensors npz image text verifier source snapshot fluid onnx)
  add_executable(fuzz_${name} main.cc)
  target_compile_definitions(fuzz_${name} PRIVATE SLUICE_FUZZ_TARGET=fuzz_${name})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  if(name STREQUAL text)
    target_link_libraries(fuzz_text PRIVATE program_targets)
  elseif(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cc)
    target_compile_definitions(fuzz_${name} PRIVATE SLUICE_FUZZ_MUTATOR=mutate_${name})
    target_link_libraries(fuzz_${name} PRIVATE program_targets)
  else()
    target_link_libraries(fuzz_${name} PRIVATE file_targets)
  endif()
endforeach()
