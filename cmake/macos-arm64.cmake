# macOS on Apple silicon with Zig's C compiler, which needs no SDK. Its programs cannot run here.

find_program(ZIG zig REQUIRED)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG)

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${ZIG} cc -target aarch64-macos)
set(CMAKE_C_FLAGS_INIT -g0) # Zig's default is the opposite.
set(CMAKE_C_ARCHIVE_CREATE "\"${ZIG}\" ar --format=darwin qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
