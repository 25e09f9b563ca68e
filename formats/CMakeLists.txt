file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(unbraid_formats STATIC ${sources})
target_include_directories(unbraid_formats PUBLIC .)
target_link_libraries(unbraid_formats PUBLIC unbraid_static unbraid_internal ${CMAKE_DL_LIBS})
