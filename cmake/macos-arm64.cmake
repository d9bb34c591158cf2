# macOS on Apple silicon with Zig's C compiler, which needs no SDK. Nothing here can run its programs.
# The variable ZIG names the `zig` program, unless that is on the path.

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig/cc)
set(CMAKE_AR ${CMAKE_CURRENT_LIST_DIR}/zig/ar CACHE FILEPATH "")
set(CMAKE_RANLIB true CACHE FILEPATH "") # Zig's ar writes the index itself.
