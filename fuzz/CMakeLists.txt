# libFuzzer targets. They link only with SARD_FUZZ and clang, but the tests' build compiles them too.

function(add_fuzz_target name)
  if(SARD_FUZZ)
    add_executable(fuzz_${name} ${name}.c ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.c ${ARGN})
  endif()
  target_link_libraries(fuzz_${name} PRIVATE sard_internal sard_static m)
endfunction()

add_library(fuzz_support OBJECT exercise.c mutate.c)
target_link_libraries(fuzz_support PUBLIC sard_internal)
target_link_options(fuzz_support INTERFACE LINKER:--wrap=fsync)
foreach(name model engine)
  add_fuzz_target(${name})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
endforeach()

add_fuzz_target(graph grow.c)

add_fuzz_target(npy)
target_link_libraries(fuzz_npy PRIVATE sard_command_parts)
target_link_options(fuzz_npy PRIVATE LINKER:--wrap=fail,--wrap=read_file,--wrap=tensor_new)

if(NOT SARD_FUZZ)
  return()
endif()

foreach(name model engine graph)
  target_sources(fuzz_${name} PRIVATE red_zones.c)
  target_link_options(fuzz_${name} PRIVATE LINKER:--wrap=memory_allocate)
endforeach()

# Tracing comparisons slows every loop, to guess numbers that the mutator knows already.
set(untraced -fno-sanitize-coverage=trace-cmp)
target_compile_options(sard_core PRIVATE ${untraced})
foreach(kernels sard_avx512_bf16 sard_avx512_vnni sard_avx512 sard_avx2 sard_neon_i8mm sard_neon_dot
        sard_neon sard_portable)
  if(TARGET ${kernels}) # Clang takes many minutes to unroll these with its checks in them.
    target_compile_options(${kernels} PRIVATE ${untraced} -O0)
  endif()
endforeach()
