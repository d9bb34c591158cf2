# libFuzzer targets. They link only with SARD_FUZZ and clang, but the tests' build compiles them too.

add_library(fuzz_support OBJECT exercise.c mutate.c)
target_link_libraries(fuzz_support PUBLIC sard_internal)

foreach(target model engine)
  if(SARD_FUZZ)
    add_executable(fuzz_${target} ${target}.c)
    target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer -Wl,--wrap=pages_allocate)
  else()
    add_library(fuzz_${target} OBJECT ${target}.c)
  endif()
  target_link_libraries(fuzz_${target} PRIVATE fuzz_support sard_static m)
endforeach()

# Clang takes many minutes to unroll these with its checks in them.
foreach(kernels sard_avx512_vnni sard_avx512 sard_avx2 sard_portable)
  if(SARD_FUZZ AND TARGET ${kernels})
    target_compile_options(${kernels} PRIVATE -O0)
  endif()
endforeach()
