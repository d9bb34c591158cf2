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
