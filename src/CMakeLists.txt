add_library(sluice_loading STATIC loading/library.cc)
target_include_directories(sluice_loading PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}
                                                 ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(sluice_loading PUBLIC ${CMAKE_DL_LIBS})
set_target_properties(sluice_loading PROPERTIES CXX_VISIBILITY_PRESET hidden)

# Each layer uses only those above it.
sluice_layer(base fmt::fmt spdlog::spdlog_header_only Threads::Threads ${CMAKE_DL_LIBS})
sluice_layer(runtime sluice_base Boost::fiber Boost::context)
sluice_layer(tensor sluice_base)
sluice_layer(io sluice_tensor ZLIB::ZLIB nlohmann_json::nlohmann_json)
sluice_layer(program sluice_io sluice_proto)
sluice_layer(kernels sluice_program sluice_loading)
sluice_layer(ir sluice_kernels)
sluice_layer(passes sluice_ir)
sluice_layer(compiler sluice_passes sluice_runtime)
sluice_layer(native sluice_compiler)
sluice_layer(executor sluice_native)
sluice_layer(builder sluice_compiler)
sluice_layer(fluid sluice_builder)
sluice_layer(onnx sluice_builder)
sluice_layer(language sluice_fluid sluice_onnx)

target_include_directories(sluice_io SYSTEM PRIVATE ${SLUICE_ZIP_INCLUDE_DIR})
target_include_directories(sluice_io SYSTEM PRIVATE ${SLUICE_DLPACK_INCLUDE_DIR}
                                                    ${SLUICE_ISAL_INCLUDE_DIR})
target_link_libraries(sluice_io PRIVATE Boost::headers ${SLUICE_ISAL_LIBRARY})
target_include_directories(sluice_io SYSTEM PUBLIC ${SLUICE_WEBP_INCLUDE_DIR}
                                                   ${SLUICE_EXIF_INCLUDE_DIR})
set(format_libraries PNG::PNG JPEG::JPEG GIF::GIF ${SLUICE_WEBP_DEMUX_LIBRARY} ${SLUICE_WEBP_LIBRARY}
                     ${SLUICE_EXIF_LIBRARY} ${SLUICE_ZIP_LIBRARY})
target_link_libraries(sluice_io PUBLIC ${format_libraries})
# The headers of Boost 1.74's GIL are not valid C++20.
set_source_files_properties(io/image/bmp_gil.cc PROPERTIES COMPILE_OPTIONS -std=c++17
                                                           SKIP_UNITY_BUILD_INCLUSION ON)
if(SLUICE_XBYAK_INCLUDE_DIR)
  target_include_directories(sluice_native SYSTEM PRIVATE ${SLUICE_XBYAK_INCLUDE_DIR})
endif()
target_include_directories(sluice_base SYSTEM PRIVATE ${SLUICE_XXHASH_INCLUDE_DIR})

# Kernels rely on the loop vectorizer, which errno and floating-point traps would hold back.
target_compile_options(sluice_kernels PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math)
# The builder runs once for a program, and takes twice as long to compile when fully optimized.
if(NOT SLUICE_SANITIZE)
  target_compile_options(sluice_builder PRIVATE $<$<CONFIG:Release>:-Og>)
  target_compile_options(sluice_fluid PRIVATE $<$<CONFIG:Release>:-Og>)
  target_compile_options(sluice_onnx PRIVATE $<$<CONFIG:Release>:-Og>)
  target_compile_options(sluice_language PRIVATE $<$<CONFIG:Release>:-Og>)
endif()

set_source_files_properties(executor/ranks/combine.cc PROPERTIES COMPILE_OPTIONS -fopenmp-simd)

if(SLUICE_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Boost.Fiber frees a context behind a fence, which ThreadSanitizer cannot model.
  target_compile_options(sluice_runtime PUBLIC -Wno-tsan)
endif()

include(libraries.cmake)
