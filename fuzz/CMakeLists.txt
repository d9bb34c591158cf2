# libFuzzer targets, built with SARD_FUZZ and clang.

foreach(target model engine)
  add_executable(fuzz_${target} ${target}.c exercise.c mutate.c)
  target_link_libraries(fuzz_${target} PRIVATE sard_internal sard_static m)
  target_link_options(fuzz_${target} PRIVATE -fsanitize=fuzzer -Wl,--wrap=pages_allocate)
endforeach()

# Clang takes many minutes to unroll these with its checks in them.
foreach(kernels sard_avx512_vnni sard_avx512 sard_avx2 sard_portable)
  if(TARGET ${kernels})
    target_compile_options(${kernels} PRIVATE -O0)
  endif()
endforeach()
