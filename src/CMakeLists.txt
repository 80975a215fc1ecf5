# Each layer uses only those above it.
sluice_layer(base fmt::fmt spdlog::spdlog Threads::Threads)
sluice_layer(runtime sluice_base Boost::fiber Boost::context)
sluice_layer(tensor sluice_base)
sluice_layer(io sluice_tensor ZLIB::ZLIB PNG::PNG JPEG::JPEG nlohmann_json::nlohmann_json)
sluice_layer(program sluice_io sluice_proto)
sluice_layer(kernels sluice_program sluice_dnnl ${CMAKE_DL_LIBS})
sluice_layer(compiler sluice_kernels sluice_runtime)
sluice_layer(executor sluice_compiler)
sluice_layer(builder sluice_compiler)
sluice_layer(fluid sluice_builder)

target_include_directories(sluice_io SYSTEM PRIVATE ${SLUICE_ZIP_INCLUDE_DIR})
target_link_libraries(sluice_io PRIVATE ${SLUICE_ZIP_LIBRARY})
target_include_directories(sluice_io SYSTEM PRIVATE ${SLUICE_DLPACK_INCLUDE_DIR}
                                                    ${SLUICE_ISAL_INCLUDE_DIR})
target_link_libraries(sluice_io PRIVATE Boost::headers ${SLUICE_ISAL_LIBRARY})
target_include_directories(sluice_io SYSTEM PUBLIC ${SLUICE_WEBP_INCLUDE_DIR}
                                                   ${SLUICE_EXIF_INCLUDE_DIR})
target_link_libraries(sluice_io PUBLIC GIF::GIF ${SLUICE_WEBP_DEMUX_LIBRARY} ${SLUICE_WEBP_LIBRARY}
                                       ${SLUICE_EXIF_LIBRARY})
# The headers of Boost 1.74's GIL are not valid C++20.
set_source_files_properties(io/image/bmp_gil.cc PROPERTIES COMPILE_OPTIONS -std=c++17
                                                           SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(sluice_base SYSTEM PRIVATE ${SLUICE_XXHASH_INCLUDE_DIR})

# Kernels rely on the loop vectorizer, which errno and floating-point traps would hold back.
target_compile_options(sluice_kernels PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math)
# The builder runs once for a program, and takes twice as long to compile when fully optimized.
if(NOT SLUICE_SANITIZE)
  target_compile_options(sluice_builder PRIVATE $<$<CONFIG:Release>:-Og>)
  target_compile_options(sluice_fluid PRIVATE $<$<CONFIG:Release>:-Og>)
endif()

# The library that users link is shared, so that a plugin and its host see one copy of it.
get_property(layers GLOBAL PROPERTY SLUICE_LAYERS)
add_library(sluice SHARED version.cc)
add_library(sluice::sluice ALIAS sluice)
target_compile_definitions(sluice PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
# Releases keep source code working, but not the layout of structs, so each has its own soname.
set_target_properties(sluice PROPERTIES VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(sluice PUBLIC cxx_std_20)
target_include_directories(sluice PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# It takes every object of the layers. Linking them too brings in the libraries that they use.
foreach(layer IN LISTS layers)
  target_sources(sluice PRIVATE $<TARGET_OBJECTS:${layer}>)
endforeach()
target_link_libraries(sluice PRIVATE ${layers})
# Calls inside the library are bound when it is linked rather than each time a process starts.
target_link_options(sluice PRIVATE LINKER:-Bsymbolic-functions)

if(SLUICE_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Boost.Fiber frees a context behind a fence, which ThreadSanitizer cannot model.
  target_compile_options(sluice_runtime PRIVATE -Wno-tsan)
endif()

# MPI is a library apart, so that a process that does not use it never loads it.
# Communicator::world() looks for this file beside the main library.
get_target_property(soversion sluice SOVERSION)
set_source_files_properties(executor/ranks/communicator.cc PROPERTIES
                            COMPILE_DEFINITIONS SLUICE_MPI_LIBRARY="libsluice_mpi.so.${soversion}"
                            SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(executor/ranks/combine.cc PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
if(SLUICE_WITH_MPI AND MPI_FOUND)
  add_library(sluice_mpi SHARED mpi/transport.cc)
  add_library(sluice::mpi ALIAS sluice_mpi)
  set_target_properties(sluice_mpi PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${soversion}
                                              EXPORT_NAME mpi INSTALL_RPATH $ORIGIN)
  target_include_directories(sluice_mpi PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # A project that finds sluice need not have enabled C, without which there is no MPI::MPI_C.
  target_link_libraries(sluice_mpi PUBLIC sluice $<BUILD_INTERFACE:MPI::MPI_C>
                                   INTERFACE $<INSTALL_INTERFACE:MPI::MPI_CXX>)
  # The C++ bindings, which MPI 3 removed, would need a further library.
  target_compile_definitions(sluice_mpi PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
