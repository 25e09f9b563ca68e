# What `cmake --install` and a wheel hold. Every path between the parts is relative, so an
# installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

function(install_manual data)
  if(UNBRAID_MANUAL)
    install(FILES ${PROJECT_BINARY_DIR}/unbraid.1 DESTINATION ${data}/man/man1)
    install(FILES ${PROJECT_BINARY_DIR}/unbraid.bash RENAME unbraid
            DESTINATION ${data}/bash-completion/completions)
    install(FILES ${PROJECT_BINARY_DIR}/_unbraid DESTINATION ${data}/zsh/site-functions)
  endif()
endfunction()

# Fills the folder of the project's own parts: the modules, and an OpenBLAS that came from a wheel.
function(install_private folder)
  if(UNBRAID_MODULES)
    install(TARGETS ${UNBRAID_MODULES} DESTINATION ${folder})
  endif()
  if(UNBRAID_OPENBLAS AND WIN32)
    install(FILES ${UNBRAID_OPENBLAS}/lib/scipy_openblas.dll DESTINATION ${folder})
  elseif(UNBRAID_OPENBLAS)
    install(DIRECTORY ${UNBRAID_OPENBLAS}/ DESTINATION ${folder}/openblas FILES_MATCHING
            REGEX "/lib[^/]*\\.(so|dylib)[^/]*$"
            REGEX "/(include|cmake|pkgconfig|__pycache__)$" EXCLUDE)
  endif()
endfunction()

# Lets a target find that folder, which is `way` from its own. Where OpenBLAS is the machine's, the
# target keeps to the flavour that the build found.
function(look_in_private target way)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${UNBRAID_ORIGIN}/${way})
  if(UNBRAID_OPENBLAS)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH
                 ${UNBRAID_ORIGIN}/${way}/openblas/lib)
  else()
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

# The licences of the libraries that the build took in.
function(install_licences folder)
  file(GLOB releases ${PROJECT_BINARY_DIR}/releases/*)
  if(UNBRAID_OPENBLAS)
    file(GLOB wheels ${UNBRAID_OPENBLAS}-*.dist-info)
  endif()
  foreach(tree ${releases} ${wheels})
    file(GLOB texts LIST_DIRECTORIES false ${tree}/COPYING ${tree}/LICENSE* ${tree}/LICENSES/*
         ${tree}/licenses/*)
    get_filename_component(name ${tree} NAME)
    string(REGEX REPLACE "-.*" "" name ${name})
    if(texts)
      install(FILES ${texts} DESTINATION ${folder}/${name})
    endif()
  endforeach()
endfunction()

if(SKBUILD)
  set(private unbraid/${UNBRAID_WHEEL_PROGRAMS})
  look_in_private(unbraid_native ${UNBRAID_WHEEL_PROGRAMS})
  look_in_private(unbraid_cli .)
  install(TARGETS unbraid_native DESTINATION unbraid)
  install(TARGETS unbraid_cli DESTINATION ${private})
  install(TARGETS unbraid_launcher DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install_private(${private})
  install_manual(${SKBUILD_DATA_DIR}/share)
  install_licences(${SKBUILD_METADATA_DIR}/licenses)
  return()
endif()

# Windows has no run paths, and looks beside the program.
set(private ${CMAKE_INSTALL_LIBDIR}/unbraid)
if(WIN32)
  set(private ${CMAKE_INSTALL_BINDIR})
endif()
file(RELATIVE_PATH way ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/unbraid)
look_in_private(unbraid_cli ${way})
if(NOT UNBRAID_OPENBLAS)
  # A run path that is to change at the install ends in an empty entry, which is the current folder.
  # The built program is run among downloaded data, so it gets one path that serves both places.
  set_property(TARGET unbraid_cli APPEND PROPERTY INSTALL_RPATH ${UNBRAID_ORIGIN}/modules)
  set_target_properties(unbraid_cli PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endif()
look_in_private(unbraid_shared unbraid)
look_in_private(unbraid_files unbraid)
install(TARGETS unbraid_cli)
install_private(${private})
install_manual(${CMAKE_INSTALL_DATADIR})
install_licences(${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE TYPE DOC)
install(FILES include/unbraid.h include/unbraid_files.h TYPE INCLUDE)

# Users of the static library link with plain flags, not with this build's targets.
set(static_flags ${openblas_LDFLAGS} ${jansson_LDFLAGS} ${kissfft_LDFLAGS} ${UNBRAID_SYSTEM_LIBRARIES})
list(TRANSFORM static_flags PREPEND -l REGEX "^[a-z]")
set(cmake_flags ${static_flags})
if(UNBRAID_OPENBLAS)
  get_filename_component(blas ${UNBRAID_OPENBLAS_LIBRARY} NAME)
  if(NOT WIN32)
    string(PREPEND blas openblas/lib/)
  endif()
  file(RELATIVE_PATH way /${CMAKE_INSTALL_LIBDIR} /${private}/${blas})
  list(PREPEND static_flags "\${libdir}/${way}")
  list(PREPEND cmake_flags $<INSTALL_PREFIX>/${private}/${blas})
endif()
get_target_property(static_targets unbraid_static INTERFACE_LINK_LIBRARIES)
set_target_properties(unbraid_static PROPERTIES EXPORT_NAME static INTERFACE_LINK_LIBRARIES
                      "$<BUILD_INTERFACE:${static_targets}>;$<INSTALL_INTERFACE:${cmake_flags}>")
set_target_properties(unbraid_shared PROPERTIES EXPORT_NAME unbraid)
install(TARGETS unbraid_shared unbraid_static unbraid_files EXPORT unbraid
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/unbraid)
install(EXPORT unbraid NAMESPACE unbraid:: FILE unbraid-config.cmake DESTINATION ${package})
write_basic_package_version_file(unbraid-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/unbraid-config-version.cmake DESTINATION ${package})

file(RELATIVE_PATH includes ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_flags " " static_line)
configure_file(cmake/unbraid.pc.in unbraid.pc @ONLY)
configure_file(cmake/unbraid-files.pc.in unbraid-files.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/unbraid.pc ${PROJECT_BINARY_DIR}/unbraid-files.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
