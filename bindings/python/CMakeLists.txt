# The Python package. It is importable from build/python, and installs into a wheel.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${PROJECT_BINARY_DIR}/python/sard)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(sard_python MODULE ${native_sources})
target_compile_definitions(sard_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(sard_python PRIVATE sard_ort_static)
set_target_properties(sard_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Keeps this copy of the library apart from any other in the process.
  target_link_options(sard_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sard
     sard/*.py sard/*.pyi sard/py.typed)
foreach(module ${modules})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/sard/${module})
  add_custom_command(OUTPUT ${package}/${module} DEPENDS ${source} COMMENT "Copying ${module}"
                     COMMAND ${CMAKE_COMMAND} -E copy ${source} ${package}/${module})
  list(APPEND copies ${package}/${module})
endforeach()
add_custom_target(sard_python_modules DEPENDS ${copies})
add_dependencies(sard_python sard_python_modules)

if(SKBUILD)
  install(TARGETS sard_python sard_command DESTINATION sard COMPONENT python)
endif()
