# Each test_*.c is one cmocka program.

find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(sard_test_support STATIC ${support_sources})
target_include_directories(sard_test_support PUBLIC .)
target_link_libraries(sard_test_support PUBLIC sard_internal sard_static ${CMOCKA_LIBRARY} m)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source ${test_sources})
  string(REGEX REPLACE "/test_(.*)\\.c$" "_\\1" name ${source})
  string(REPLACE "/" "_" name test_${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE sard_test_support)
  if(source MATCHES "^ort/")
    target_link_libraries(${name} PRIVATE sard_ort)
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

# Not a test: it shows the operator table to the Python tests and to `make operators`.
add_executable(list_operators ${PROJECT_SOURCE_DIR}/scripts/list_operators.c)
target_link_libraries(list_operators PRIVATE sard_internal sard_static)
