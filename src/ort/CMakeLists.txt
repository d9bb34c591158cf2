# ONNX Runtime's C ABI over sard.h, built in ort/ under the name that its clients look for.

file(GLOB ort_sources CONFIGURE_DEPENDS *.c)
add_library(sard_ort_parts OBJECT ${ort_sources})
target_link_libraries(sard_ort_parts PRIVATE sard_internal)

# For the Python package, which runs libraries of custom operators through it.
add_library(sard_ort_static STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:sard_ort_parts>)
target_link_libraries(sard_ort_static PUBLIC sard_static)
target_include_directories(sard_ort_static INTERFACE ${PROJECT_SOURCE_DIR}/src)

add_library(sard_ort SHARED $<TARGET_OBJECTS:sard_ort_parts>)
target_link_libraries(sard_ort PRIVATE sard_static)
set_target_properties(sard_ort PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ort
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ort
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/ort)

if(WIN32)
  target_sources(sard_ort PRIVATE onnxruntime.def)
elseif(NOT APPLE)
  # A client asks for the symbol version of the release that it was linked with. An empty node for
  # each release satisfies it, and the symbols themselves carry no version.
  set(versions "")
  foreach(minor RANGE 1 32)
    foreach(patch RANGE 9)
      string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")
  # It is never unloaded, since a thread of RunAsync may be on its way out.
  target_link_options(sard_ort PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete
                      LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
endif()
