# A user's project, which finds an installed Sard.
cmake_minimum_required(VERSION 3.20)
project(consumer C)

find_package(sard 0.1 REQUIRED)
foreach(library sard static)
  add_executable(with_${library} ${SOURCE})
  target_link_libraries(with_${library} PRIVATE sard::${library})
endforeach()
