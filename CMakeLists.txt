cmake_minimum_required(VERSION 3.20)

file(STRINGS include/sard.h version_line REGEX "define SARD_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(sard VERSION ${version} LANGUAGES C)

option(SARD_TESTS "Build the C tests, which need cmocka" OFF)
option(SARD_PYTHON "Build the Python package" OFF)
option(SARD_FUZZ "Build the fuzz targets, which need clang" OFF)
set(SARD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
if(NOT WASM)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# No contraction: a fused multiply-add is written out where it is wanted, so that the compiler's
# choices cannot change a result.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno)
if(SARD_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${SARD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SARD_SANITIZE})
endif()

if(SARD_FUZZ)
  # The macro, which only GCC defines, has arenas mark the gaps between their pieces.
  add_compile_options(-fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__)
endif()

if(MINGW)
  # Windows 8 or later. A failed allocation's longjmp has nothing to unwind.
  add_compile_definitions(_WIN32_WINNT=0x0602 __USE_MINGW_SETJMP_NON_SEH)
  # GCC spills AVX registers with aligned moves, to a stack that it does not align on Windows.
  add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-Wa,-muse-unaligned-vector-move>)
  add_link_options(-static -s) # No DLL of the compiler's to ship, and none of its debugging tables.
  set(CMAKE_SHARED_LIBRARY_PREFIX "")
endif()

if(WASM)
  add_subdirectory(src)
  add_subdirectory(bindings/web)
  if(SARD_TESTS)
    add_subdirectory(tests)
  endif()
  return()
endif()

find_package(Threads REQUIRED)

foreach(part src src/ort cli examples)
  add_subdirectory(${part})
endforeach()
if(SARD_PYTHON)
  add_subdirectory(bindings/python)
endif()
if(SARD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SARD_FUZZ OR (SARD_TESTS AND NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(fuzz)
endif()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
