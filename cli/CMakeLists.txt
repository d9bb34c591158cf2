# The sard command.

file(GLOB command_sources CONFIGURE_DEPENDS *.c)
add_executable(sard_command ${command_sources})
target_compile_definitions(sard_command PRIVATE _GNU_SOURCE)
target_link_libraries(sard_command PRIVATE sard_static Threads::Threads m)
set_target_properties(sard_command PROPERTIES OUTPUT_NAME sard)
