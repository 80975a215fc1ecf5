# What sluice needs, from conda-forge, for systems that tools/setup does not know.
# Warnings are errors in tools/test, so those that bring new ones are held to the versions tried.
name: sluice
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cxx-compiler
  - gxx =15
  - cmake
  - ninja
  - ccache
  - mold
  - cli11
  - dlpack
  - fmt
  - giflib
  - isa-l
  - libboost-devel =1.91
  - libexif
  - libjpeg-turbo
  - libpng
  - libprotobuf =7.35
  - libwebp
  - libzip
  - nlohmann_json
  - onednn =3.13
  - openmpi
  - re2
  - spdlog =1.17
  - xbyak
  - xxhash
  - zlib
  # For the tests.
  - gmock
  - graphviz
  - gtest
