# What `cmake --install` and a wheel hold. Every path between the parts is relative, so an
# installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Keeps the flavour of OpenBLAS that the build found, whichever the system prefers.
set_target_properties(unbraid_cli unbraid_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

function(install_manual data)
  install(FILES ${PROJECT_BINARY_DIR}/unbraid.1 DESTINATION ${data}/man/man1)
  install(FILES ${PROJECT_BINARY_DIR}/unbraid.bash DESTINATION ${data}/bash-completion/completions
          RENAME unbraid)
  install(FILES ${PROJECT_BINARY_DIR}/_unbraid DESTINATION ${data}/zsh/site-functions)
endfunction()

if(SKBUILD)
  set_target_properties(unbraid_cli PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS unbraid_native DESTINATION unbraid)
  install(TARGETS unbraid_cli ${UNBRAID_MODULES} DESTINATION ${UNBRAID_WHEEL_PROGRAMS})
  install(TARGETS unbraid_launcher DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install_manual(${SKBUILD_DATA_DIR}/share)
  return()
endif()

file(RELATIVE_PATH modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/unbraid)
set_target_properties(unbraid_cli PROPERTIES INSTALL_RPATH $ORIGIN/${modules})
install(TARGETS unbraid_cli)
install(TARGETS ${UNBRAID_MODULES} DESTINATION ${CMAKE_INSTALL_LIBDIR}/unbraid)
install_manual(${CMAKE_INSTALL_DATADIR})
install(FILES LICENSE TYPE DOC)
install(FILES include/unbraid.h TYPE INCLUDE)

# Users of the static library link with plain flags, not with this build's imported targets.
set(static_flags ${CORE_LDFLAGS} -pthread -lm)
get_target_property(static_targets unbraid_static INTERFACE_LINK_LIBRARIES)
set_target_properties(unbraid_static PROPERTIES EXPORT_NAME static INTERFACE_LINK_LIBRARIES
                      "$<BUILD_INTERFACE:${static_targets}>;$<INSTALL_INTERFACE:${static_flags}>")
set_target_properties(unbraid_shared PROPERTIES EXPORT_NAME unbraid)
install(TARGETS unbraid_shared unbraid_static EXPORT unbraid
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/unbraid)
install(EXPORT unbraid NAMESPACE unbraid:: FILE unbraid-config.cmake DESTINATION ${package})
write_basic_package_version_file(unbraid-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/unbraid-config-version.cmake DESTINATION ${package})

file(RELATIVE_PATH includes ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_flags " " static_line)
configure_file(cmake/unbraid.pc.in unbraid.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/unbraid.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
