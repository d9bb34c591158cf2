# The sard command.

file(GLOB command_sources CONFIGURE_DEPENDS *.c)
list(FILTER command_sources EXCLUDE REGEX "/main.c$")

# Tests and fuzzers use its reader of tensors.
add_library(sard_command_parts STATIC ${command_sources})
target_link_libraries(sard_command_parts PUBLIC sard_internal sard_static m)

add_executable(sard_command main.c)
target_link_libraries(sard_command PRIVATE sard_command_parts)
set_target_properties(sard_command PROPERTIES OUTPUT_NAME sard)
