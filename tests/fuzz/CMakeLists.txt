# sluice_fuzzer(NAME SOURCE DEPENDENCY...): the executable fuzz_NAME, around the function of that
# name in SOURCE.
function(sluice_fuzzer name source)
  add_executable(fuzz_${name} main.cc ${source})
  target_compile_definitions(fuzz_${name} PRIVATE SLUICE_FUZZ_TARGET=fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

if(SLUICE_SANITIZE MATCHES fuzzer)
  add_library(file_targets OBJECT files.cc)
  target_link_libraries(file_targets PUBLIC sluice_io)
  foreach(format npy idx csv safetensors)
    sluice_fuzzer(${format} "" file_targets)
  endforeach()
endif()
