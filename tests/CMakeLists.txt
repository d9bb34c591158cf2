# Each test_*.c is one cmocka program.

if(CMAKE_CROSSCOMPILING)
  # Debian has no cmocka for most targets, so it is built from Debian's source.
  set(cmocka ${PROJECT_SOURCE_DIR}/.cache/cmocka)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/debian-source cmocka ${cmocka}
                  COMMAND_ERROR_IS_FATAL ANY)
  add_library(cmocka STATIC ${cmocka}/src/cmocka.c)
  target_include_directories(cmocka SYSTEM PUBLIC ${cmocka}/include)
  target_compile_definitions(cmocka PRIVATE HAVE_INTTYPES_H HAVE_SIGNAL_H HAVE_STRINGS_H
                             HAVE_SNPRINTF HAVE_VSNPRINTF)
  target_compile_options(cmocka PRIVATE -w)
  set(CMOCKA_LIBRARY cmocka)
  set_source_files_properties(runtime/test_run.c PROPERTIES COMPILE_DEFINITIONS EMULATED)
else()
  find_library(CMOCKA_LIBRARY cmocka REQUIRED)
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(sard_test_support STATIC ${support_sources})
target_include_directories(sard_test_support PUBLIC .)
target_link_libraries(sard_test_support PUBLIC sard_internal sard_static ${CMOCKA_LIBRARY} m)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
if(WASM) # The programs run in a browser: see web/test_programs.py.
  list(FILTER test_sources EXCLUDE REGEX "^ort/|^base/test_files|^runtime/test_allocation")
  target_compile_definitions(cmocka PRIVATE _WASI_EMULATED_SIGNAL)
  target_compile_definitions(cmocka PUBLIC _UINTPTR_T_DEFINED)
  target_link_libraries(cmocka PRIVATE wasi-emulated-signal)
  target_sources(sard_test_support PRIVATE web/program.c)
  target_link_options(sard_test_support PUBLIC LINKER:--undefined=run,--wrap=file_write_through)
endif()
foreach(source ${test_sources})
  string(REGEX REPLACE "/test_(.*)\\.c$" "_\\1" name ${source})
  string(REPLACE "/" "_" name test_${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sard_test_support)
  set(folder ${CMAKE_CURRENT_BINARY_DIR})
  if(source MATCHES "^ort/")
    target_link_libraries(${name} PRIVATE sard_ort)
    if(WIN32) # It looks for a DLL beside the program.
      set(folder ${PROJECT_BINARY_DIR}/ort)
    endif()
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

if(WASM)
  return()
endif()

# Not a test: it shows the operator table to the Python tests and to `make operators`.
add_executable(list_operators ${PROJECT_SOURCE_DIR}/scripts/list_operators.c)
target_link_libraries(list_operators PRIVATE sard_internal sard_static)

# Run by the Python tests beside them.
foreach(source models/callers.c platforms/run_models.c)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sard_command_parts)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
