add_executable(digits digits/digits.c)
target_link_libraries(digits PRIVATE ${public_archive})

add_executable(own_memory c/own_memory.c)
target_link_libraries(own_memory PRIVATE ${public_archive})

add_executable(custom_operator c/custom_operator.c)
target_link_libraries(custom_operator PRIVATE ${public_archive})

if(SARD_TESTS)
  add_test(NAME digits_example WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/digits
           COMMAND digits digits.onnx samples.txt)
endif()

# Elsewhere the Python tests load the shared library.
if(SARD_TESTS AND WIN32)
  add_executable(digits_with_dll digits/digits.c)
  target_link_libraries(digits_with_dll PRIVATE sard)
  add_test(NAME digits_example_with_dll WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/digits
           COMMAND digits_with_dll digits.onnx samples.txt)
endif()
