# How sluice's own targets are compiled. None of this reaches a project that uses sluice.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Most of a file's compile time goes into headers, which a dozen files can share.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
endif()
# A project that includes sluice and chooses no build type still wants its kernels optimized.
add_compile_options($<$<CONFIG:>:-O2>)

add_compile_options(-Wall -Wextra -Werror=return-type -fno-semantic-interposition)
# Designated initializers that leave fields at their defaults are how options are passed.
add_compile_options(-Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside the standard library's strings and vectors (GCC bug 105329).
  add_compile_options(-Wno-restrict)
  # GCC 13 falsely reports dangling references through temporary iterators or views, and
  # out-of-bounds copies inside std::vector. The builds with GCC 12 and 15 keep both warnings.
  if(CMAKE_CXX_COMPILER_VERSION MATCHES "^13\\.")
    add_compile_options(-Wno-dangling-reference -Wno-array-bounds -Wno-stringop-overflow)
  endif()
else()
  # "omp simd" is only a hint, and Clang cannot vectorize some loops under a sanitizer.
  add_compile_options(-Wno-pass-failed)
  # Clang finds deprecated calls inside GCC 12's own library. GCC's build still warns of ours.
  add_compile_options(-Wno-deprecated-declarations)
endif()
# The origins that a builder records must not depend on where the sources are. With base_dir set,
# ccache hands the compiler their paths relative to the build folder.
file(RELATIVE_PATH source_from_build ${CMAKE_BINARY_DIR} ${PROJECT_SOURCE_DIR}/)
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(source_from_build)
  add_compile_options(-fmacro-prefix-map=${source_from_build}=)
endif()
if(SLUICE_WERROR)
  add_compile_options(-Werror)
endif()
if(SLUICE_SANITIZE)
  add_compile_options(-fsanitize=${SLUICE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SLUICE_SANITIZE})
  add_compile_definitions(SLUICE_ASSERTIONS)
endif()
if(SLUICE_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # On seeing this macro, protobuf's headers lay out maps differently from the system's library.
  # libstdc++ and sluice get their own macros instead.
  add_compile_options(-U__SANITIZE_THREAD__ -D_GLIBCXX_TSAN=1 -DSLUICE_TSAN=1)
endif()

# sluice_layer(NAME DEPENDENCY...): the folder src/NAME as the static library sluice_NAME.
function(sluice_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cc)
  if(NOT SLUICE_XBYAK_INCLUDE_DIR)
    list(FILTER sources EXCLUDE REGEX "/native/x86/[^/]*$")
  endif()
  add_library(sluice_${name} STATIC ${sources})
  target_include_directories(sluice_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                   ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(sluice_${name} PUBLIC ${ARGN})
  set_target_properties(sluice_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                  VISIBILITY_INLINES_HIDDEN ON)
  set_property(GLOBAL APPEND PROPERTY SLUICE_LAYERS sluice_${name})
endfunction()
