# What `cmake --install` puts in place, and the packages that CPack makes of it.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sard)

install(FILES include/sard.h TYPE INCLUDE)
install(FILES LICENSE NOTICE TYPE DOC)
install(TARGETS sard ${public_archive} EXPORT sard INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS sard_command)
# Off the loader's path, so that it replaces ONNX Runtime only for programs that are told to.
install(TARGETS sard_ort DESTINATION ${CMAKE_INSTALL_LIBDIR}/sard)

# ---- Finding it ----

set_target_properties(${public_archive} PROPERTIES EXPORT_NAME static)
install(EXPORT sard NAMESPACE sard:: FILE sard-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(sard-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/sard-config.cmake ${PROJECT_BINARY_DIR}/sard-config-version.cmake
        DESTINATION ${package_folder})

# Paths start from the file's own folder, so that the prefix may be chosen late, or moved.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE loader_flags)
set(summary "A fast, small runtime for ONNX models")
configure_file(cmake/sard.pc.in sard.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sard.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# ---- Packages ----

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(CPACK_GENERATOR DEB RPM)
endif()
set(CPACK_PACKAGE_CONTACT Sard)
set(CPACK_PACKAGE_VENDOR Sard)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${summary})
set(CPACK_PACKAGE_DESCRIPTION "The libraries, the header, the command and a drop-in libonnxruntime.")
set(CPACK_STRIP_FILES ON)

file(CONFIGURE OUTPUT triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/triggers)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libpcre2-8-0)

file(CONFIGURE OUTPUT ldconfig.sh CONTENT "/sbin/ldconfig\n")
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${PROJECT_BINARY_DIR}/ldconfig.sh)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${PROJECT_BINARY_DIR}/ldconfig.sh)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE MIT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_SUGGESTS pcre2)
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    /usr/${CMAKE_INSTALL_LIBDIR}/cmake /usr/${CMAKE_INSTALL_LIBDIR}/pkgconfig)
# The package must not pass for ONNX Runtime's own.
set(CPACK_RPM_SPEC_MORE_DEFINE "%global __provides_exclude ^libonnxruntime")
include(CPack)
