add_header_wrapper(unbraid_numbers text/number.cpp use_fast_float)

# The files that need a library's headers. Without it, modules/absent.c refuses their formats.
set(sndfile_users /audio/[^/]*$)
set(libzip_users /arrays/npz.c$)
set(hdf5_users "/mat/(version73|chunks).c$")
set(libisal_users /mat/inflate.c$)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "\\.module\\.c$|/public/[^/]*$")
add_library(unbraid_formats STATIC $<TARGET_OBJECTS:unbraid_numbers>)
set_target_properties(unbraid_formats PROPERTIES LINKER_LANGUAGE C)
target_include_directories(unbraid_formats PUBLIC .)
target_link_libraries(unbraid_formats PUBLIC unbraid_static unbraid_internal)
foreach(package ${UNBRAID_LACKS})
  if(${package}_users)
    list(FILTER sources EXCLUDE REGEX ${${package}_users})
  endif()
  string(TOUPPER ${package} name)
  target_compile_definitions(unbraid_formats PUBLIC UB_WITHOUT_${name})
endforeach()
target_sources(unbraid_formats PRIVATE ${sources})
target_link_libraries(unbraid_formats PRIVATE $<TARGET_NAME_IF_EXISTS:use_libisal>)

# Each heavy dependency is linked to a small module, which the program opens on first use: through
# its run path, or on Windows from its own folder.
set(folder ${PROJECT_BINARY_DIR}/modules)
if(WIN32)
  set(folder ${PROJECT_BINARY_DIR})
endif()
foreach(package sndfile libzip hdf5)
  if(TARGET use_${package})
    add_library(unbraid_${package} MODULE modules/${package}.module.c)
    target_include_directories(unbraid_${package} PRIVATE . ../src)
    target_link_libraries(unbraid_${package} PRIVATE use_${package})
    set_target_properties(unbraid_${package} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder}
                          INSTALL_RPATH_USE_LINK_PATH ON)
    target_include_directories(unbraid_formats SYSTEM PUBLIC
                               $<TARGET_PROPERTY:use_${package},INTERFACE_INCLUDE_DIRECTORIES>)
    add_dependencies(unbraid_formats unbraid_${package})
    list(APPEND modules unbraid_${package})
  endif()
endforeach()
set(UNBRAID_MODULES ${modules} PARENT_SCOPE)
set(CMAKE_BUILD_RPATH ${CMAKE_BUILD_RPATH} ${folder} PARENT_SCOPE)

# The calls of unbraid_files.h: a library of their own for C, and a part of the Python module.
add_library(unbraid_public OBJECT public/handle.c public/read.c public/write.c)
target_link_libraries(unbraid_public PUBLIC unbraid_formats)
add_library(unbraid_files SHARED)
target_link_libraries(unbraid_files PRIVATE unbraid_public INTERFACE unbraid_shared)
target_link_options(unbraid_files PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
set_target_properties(unbraid_files PROPERTIES LINKER_LANGUAGE C BUILD_RPATH ${folder}
                      EXPORT_NAME files LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
offer_header(unbraid_files unbraid_files.h)
