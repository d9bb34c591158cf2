# For find_package(sard), which gives the targets sard::sard (shared) and sard::static.

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/sard-targets.cmake)
