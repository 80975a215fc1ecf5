# The shared libraries that are made of the layers. docs/architecture.md says why there are several.

# Releases keep source code working, but not the layout of structs, so each has its own soname.
set(soversion ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# A build's own run path would end in an empty entry, which stands for the working directory.
set(finds_its_neighbours INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

add_library(sluice_forwarding OBJECT loading/forwarding.cc)
target_compile_options(sluice_forwarding PRIVATE -O2 -fno-sanitize=all)

# sluice_part(NAME SOURCE...): a library that sluice loads by name, and that nobody links.
function(sluice_part name)
  add_library(${name} MODULE ${ARGN} $<TARGET_OBJECTS:sluice_forwarding>)
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/loading/exports.map)
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions)
  set_target_properties(${name} PROPERTIES SUFFIX .so.${PROJECT_VERSION} LINK_DEPENDS ${exports}
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                        ${finds_its_neighbours})
endfunction()

sluice_part(sluice_onednn onednn/onednn.cc)
target_link_libraries(sluice_onednn PRIVATE sluice_dnnl)
set_source_files_properties(kernels/nn/use_onednn.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE kernels/nn/use_onednn.cc PROPERTY COMPILE_DEFINITIONS
             SLUICE_ONEDNN="libsluice_onednn.so.${PROJECT_VERSION}"
             SLUICE_DNNL_SONAME="${SLUICE_DNNL_SONAME}" SLUICE_DNNL_OPENMP="${SLUICE_DNNL_OPENMP}")
add_dependencies(sluice_kernels sluice_onednn)

sluice_part(sluice_regex regex/regex.cc)
target_include_directories(sluice_regex SYSTEM PRIVATE ${SLUICE_RE2_INCLUDE_DIR})
target_link_libraries(sluice_regex PRIVATE ${SLUICE_RE2_LIBRARY})
set_source_files_properties(kernels/text/patterns.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_DEFINITIONS SLUICE_REGEX="libsluice_regex.so.${PROJECT_VERSION}")
add_dependencies(sluice_kernels sluice_regex)

# For the tests, which link the layers themselves.
target_link_options(sluice_kernels INTERFACE
                    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:-rpath,$<TARGET_FILE_DIR:sluice_onednn>>)

# sluice_entries(OUTPUT LIBRARY NM_FLAGS NAMES EXCEPT): see cmake/write_entries.cmake.
function(sluice_entries output library nm_flags names except)
  set(script ${PROJECT_SOURCE_DIR}/cmake/write_entries.cmake)
  add_custom_command(OUTPUT ${output} DEPENDS ${library} ${script} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DLIBRARY=$<TARGET_FILE:${library}>
                             -DNM_FLAGS=${nm_flags} -DNAMES=${names} -DEXCEPT=${except}
                             -DNM=${CMAKE_NM} -DOBJDUMP=${CMAKE_OBJDUMP} -P ${script})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

sluice_part(sluice_formats)
target_link_libraries(sluice_formats PRIVATE -Wl,--no-as-needed ${format_libraries})
sluice_entries(format_entries.gen.cc sluice_io -u "zip_|png_|jpeg_|WebP|DGif|Gif|exif_" "")

# The core takes every object of the layers. Linking them too brings in the libraries that they use,
# but for those whose every call goes to an entry.
sluice_part(sluice_core version.cc loading/formats.cc format_entries.gen.cc)
add_dependencies(sluice_core sluice_formats)
target_link_options(sluice_core PRIVATE LINKER:--as-needed)
target_compile_definitions(sluice_core PRIVATE SLUICE_VERSION="${PROJECT_VERSION}"
                           SLUICE_FORMATS="$<TARGET_FILE_NAME:sluice_formats>")
get_property(layers GLOBAL PROPERTY SLUICE_LAYERS)
foreach(layer IN LISTS layers)
  target_sources(sluice_core PRIVATE $<TARGET_OBJECTS:${layer}>)
endforeach()
target_link_libraries(sluice_core PRIVATE ${layers})

# The public headers declare these classes, so they are visible, but never define them.
set(internal "6sluice(6detail(5Draft|9Transport|6Access|[0-9]+[A-Za-z]+Body)|[0-9]+[A-Za-z]+5State)")
sluice_entries(public_entries.gen.cc sluice_core -D "_ZNK?[RO]?6sluice" "^_ZNK?${internal}")

# The library that users link is shared, so that a plugin and its host see one copy of it.
add_library(sluice SHARED front/front.cc public_entries.gen.cc)
add_library(sluice::sluice ALIAS sluice)
target_compile_definitions(sluice PRIVATE SLUICE_CORE="$<TARGET_FILE_NAME:sluice_core>")
target_compile_features(sluice PUBLIC cxx_std_20)
target_include_directories(sluice PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(sluice PRIVATE sluice_loading)
target_link_options(sluice PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/front/exports.map
                                   LINKER:-z,nodelete)
set_target_properties(sluice PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${soversion}
                      UNITY_BUILD OFF CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      ${finds_its_neighbours})

# MPI is a library apart, so that a process that does not use it never loads it.
# Communicator::world() looks for this file beside the main library.
set_source_files_properties(executor/ranks/communicator.cc PROPERTIES
                            COMPILE_DEFINITIONS SLUICE_MPI_LIBRARY="libsluice_mpi.so.${soversion}"
                            SKIP_UNITY_BUILD_INCLUSION ON)
if(SLUICE_WITH_MPI AND MPI_FOUND)
  add_library(sluice_mpi SHARED mpi/transport.cc)
  add_library(sluice::mpi ALIAS sluice_mpi)
  set_target_properties(sluice_mpi PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${soversion}
                                              EXPORT_NAME mpi ${finds_its_neighbours})
  target_include_directories(sluice_mpi PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # A project that finds sluice need not have enabled C, without which there is no MPI::MPI_C.
  target_link_libraries(sluice_mpi PUBLIC sluice $<BUILD_INTERFACE:MPI::MPI_C>
                                   INTERFACE $<INSTALL_INTERFACE:MPI::MPI_CXX>)
  # The C++ bindings, which MPI 3 removed, would need a further library.
  target_compile_definitions(sluice_mpi PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
