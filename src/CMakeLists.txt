# The library: `sard` is the shared one, and `sard_static` the static one that this tree links with.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     ir/*.c ops/*.c onnx/*.c opt/*.c plan/*.c cpu/*.c runtime/*.c)
file(GLOB simd_sources CONFIGURE_DEPENDS cpu/simd/*.c)
list(FILTER sources EXCLUDE REGEX "/cpu/simd/")

# Each folder in base is one kind of operating system.
if(WIN32)
  set(system windows)
elseif(WASM)
  set(system web)
else()
  set(system posix)
endif()
file(GLOB system_sources CONFIGURE_DEPENDS base/${system}/*.c)
file(GLOB base_sources CONFIGURE_DEPENDS base/*.c)
list(APPEND sources ${base_sources} ${system_sources})

# These leave their loops for the compiler to vectorise.
if(NOT SARD_SANITIZE)
  set_source_files_properties(base/element.c cpu/cumulative.c PROPERTIES COMPILE_OPTIONS -O3)
  set_source_files_properties(cpu/simd/loops.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
endif()

add_library(sard_internal INTERFACE)
target_include_directories(sard_internal INTERFACE ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(sard_internal INTERFACE _GNU_SOURCE SARD_BUILDING)

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  list(APPEND sources cuda/absent.c)
else()
  file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS cuda/*.c)
  list(FILTER gpu_sources EXCLUDE REGEX "/absent\\.c$")
  # The GPU's kernels are compiled at run time, so the library holds their text.
  set(device_folder ${CMAKE_CURRENT_SOURCE_DIR}/cuda/kernels)
  file(GLOB device_sources CONFIGURE_DEPENDS ${device_folder}/*)
  add_custom_command(OUTPUT device_sources.c DEPENDS ${device_sources} cuda/embed.cmake
                     COMMAND ${CMAKE_COMMAND} -DFOLDER=${device_folder} -DOUTPUT=device_sources.c
                             -P ${CMAKE_CURRENT_SOURCE_DIR}/cuda/embed.cmake)
  list(APPEND sources ${gpu_sources} device_sources.c)
endif()

add_library(sard_core OBJECT ${sources})
target_link_libraries(sard_core PRIVATE sard_internal)
set(objects $<TARGET_OBJECTS:sard_core>)

# The sources in cpu/simd are compiled once for each instruction set, and a few of them once more
# for each variant of a set (see cpu/simd/table.h).
macro(add_variant name set variant_sources)
  add_library(sard_${name} OBJECT ${variant_sources})
  target_link_libraries(sard_${name} PRIVATE sard_internal)
  target_compile_definitions(sard_${name} PRIVATE INSTRUCTION_SET=${set} VARIANT=${name})
  target_compile_options(sard_${name} PRIVATE ${ARGN})
  list(APPEND objects $<TARGET_OBJECTS:sard_${name}>)
endmacro()

macro(add_instruction_set name)
  add_variant(${name} ${name} "${simd_sources}" ${ARGN})
endmacro()

set(dot_sources cpu/simd/table.c cpu/simd/quantized_gemm.c cpu/simd/quantized_blocks.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mprfchw)
  add_variant(avx512_vnni avx512 "${dot_sources}" ${avx512} -mavx512vnni)
  add_variant(avx512_bf16 avx512 cpu/simd/gemm.c ${avx512} -DMULTIPLIES_PAIRS)
  add_instruction_set(avx512 ${avx512})
  add_instruction_set(avx2 -mavx2 -mfma -mf16c -mprfchw)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's early scheduling hoists so many loads that the sums of a tile spill.
  set(neon -DWITH_NEON $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  if(APPLE) # Its default has dot products, and Zig takes no -march.
    set(i8mm "SHELL:-Xclang -target-feature -Xclang +i8mm")
  else()
    set(dot -march=armv8.2-a+dotprod)
    set(i8mm ${dot}+i8mm)
  endif()
  add_variant(neon_i8mm neon "${dot_sources}" ${neon} ${i8mm})
  add_variant(neon_dot neon "${dot_sources}" ${neon} ${dot})
  add_instruction_set(neon ${neon})
endif()
# A browser refuses a module with any instruction that it lacks, so each module has just this set.
add_instruction_set(portable ${SARD_WASM_SIMD})

add_library(sard_static STATIC ${objects})
if(WASM)
  target_include_directories(sard_static PUBLIC ${PROJECT_SOURCE_DIR}/include)
  return()
endif()
add_library(sard SHARED ${objects})
set_target_properties(sard PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# The static library for users is one object, in which all but the public functions are local. So
# its names cannot clash with a program's.
set(public_archive sard_static)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(public_archive sard_sealed)
  add_custom_command(OUTPUT sard.o DEPENDS sard_static
                     COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:sard_static> -o sard.o
                     COMMAND ${CMAKE_OBJCOPY} --localize-hidden sard.o)
  add_library(sard_sealed STATIC sard.o)
  set_target_properties(sard_sealed PROPERTIES LINKER_LANGUAGE C)
endif()
set(public_archive ${public_archive} PARENT_SCOPE)
set_target_properties(${public_archive} PROPERTIES OUTPUT_NAME sard)

foreach(library sard sard_static ${public_archive})
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
endforeach()
