find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context fiber)
# Only protobuf's own package knows which parts of Abseil it needs. Debian has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_path(SLUICE_WEBP_INCLUDE_DIR webp/demux.h REQUIRED)
find_library(SLUICE_WEBP_LIBRARY webp REQUIRED)
find_library(SLUICE_WEBP_DEMUX_LIBRARY webpdemux REQUIRED)
find_path(SLUICE_EXIF_INCLUDE_DIR libexif/exif-data.h REQUIRED)
find_library(SLUICE_EXIF_LIBRARY exif REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_path(SLUICE_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(SLUICE_ISAL_INCLUDE_DIR isa-l/igzip_lib.h REQUIRED)
find_library(SLUICE_ISAL_LIBRARY isal REQUIRED)
# Debian's CMake package for libzip demands its command-line tools.
find_path(SLUICE_ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(SLUICE_ZIP_LIBRARY zip REQUIRED)
find_path(SLUICE_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Debian's CMake package for oneDNN demands the OpenCL headers, which its CPU engine never uses.
find_path(SLUICE_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(SLUICE_DNNL_LIBRARY dnnl REQUIRED)
add_library(sluice_dnnl INTERFACE IMPORTED)
target_include_directories(sluice_dnnl INTERFACE ${SLUICE_DNNL_INCLUDE_DIR})
target_link_libraries(sluice_dnnl INTERFACE ${SLUICE_DNNL_LIBRARY})
# The file names of oneDNN, and of its OpenMP runtime if it has one.
execute_process(COMMAND ${CMAKE_OBJDUMP} --private-headers ${SLUICE_DNNL_LIBRARY}
                OUTPUT_VARIABLE dnnl_headers)
string(REGEX MATCH "libdnnl\\.so\\.[.0-9]+" SLUICE_DNNL_SONAME
       "${dnnl_headers}")
string(REGEX MATCH "lib[gi]?omp5?\\.so[.0-9]*" SLUICE_DNNL_OPENMP "${dnnl_headers}")

if(SLUICE_WITH_MPI)
  find_package(MPI 3 COMPONENTS C)
endif()
