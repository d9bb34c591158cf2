# One of the package's two .wasm files. It exports only what src/abi.ts declares.

file(STRINGS src/abi.ts declarations REGEX "^  (sard|bridge)_[a-z_]+\\(")
string(REGEX MATCHALL "(sard|bridge)_[a-z_]+" functions "${declarations}")
list(TRANSFORM functions PREPEND LINKER:--export=)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/abi.ts)

add_executable(sard_module bridge.c)
target_compile_options(sard_module PRIVATE ${SARD_WASM_SIMD})
target_link_libraries(sard_module PRIVATE sard_static)
target_link_options(sard_module PRIVATE ${functions} LINKER:--strip-all)
set_target_properties(sard_module PROPERTIES OUTPUT_NAME sard.wasm)
