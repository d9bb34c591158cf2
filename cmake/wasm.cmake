# WebAssembly for browsers and Node, with Debian's clang and wasi-libc. It takes only pure functions
# from that C library: src/base/web is the system.

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(WASM TRUE)
set(SARD_WASM_SIMD -msimd128 CACHE STRING "For the kernels: -msimd128 or -mrelaxed-simd")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

find_program(CMAKE_C_COMPILER NAMES clang-19 clang REQUIRED)
set(CMAKE_C_COMPILER_TARGET wasm32-wasi)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${CMAKE_CURRENT_LIST_DIR}/../src/base/web/include)

string(JOIN " " CMAKE_C_FLAGS_INIT -msimd128 -mbulk-memory -matomics -mnontrapping-fptoint
       -mexception-handling -mllvm -wasm-enable-sjlj)

# The stack lies first, so that one that overflows traps. The C library was compiled without
# atomics, which does no harm with its allocator under a lock.
string(JOIN " " CMAKE_EXE_LINKER_FLAGS_INIT -mexec-model=reactor
       -Wl,--import-memory,--shared-memory,--initial-memory=8388608,--max-memory=4294967296
       -Wl,--stack-first,-z,stack-size=4194304,--export=__stack_pointer
       -Wl,--no-check-features,--wrap=malloc,--wrap=calloc,--wrap=free
       -Wno-unused-command-line-argument)

# The usual printf brings in stderr, and so system calls, to say that it lacks long double.
set(CMAKE_C_STANDARD_LIBRARIES -lc-printscan-long-double)
