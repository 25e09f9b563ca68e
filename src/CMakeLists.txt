pkg_check_modules(CORE REQUIRED IMPORTED_TARGET openblas jansson kissfft-float)

# What the library's own sources, and the tests of its parts, compile and link with.
add_library(unbraid_internal INTERFACE)
target_include_directories(unbraid_internal INTERFACE ${PROJECT_SOURCE_DIR}/include .)
target_compile_definitions(unbraid_internal INTERFACE UNBRAID_VERSION="${PROJECT_VERSION}")
target_link_libraries(unbraid_internal INTERFACE PkgConfig::CORE Threads::Threads m)

file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS *.c)
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS *.simd.c)
list(FILTER plain_sources EXCLUDE REGEX "\\.simd\\.c$|/platform/(windows/|posix/(program|launcher))")

add_library(unbraid_plain OBJECT ${plain_sources})
target_link_libraries(unbraid_plain PRIVATE unbraid_internal)
include(report/assets/embed.cmake)
embed_page(unbraid_plain)
set(objects $<TARGET_OBJECTS:unbraid_plain>)

set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
endif()
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mfma)
foreach(isa ${instruction_sets})
  add_library(unbraid_${isa} OBJECT ${simd_sources})
  target_compile_definitions(unbraid_${isa} PRIVATE UB_ISA_NAME=${isa})
  target_compile_options(unbraid_${isa} PRIVATE ${${isa}_flags})
  target_link_libraries(unbraid_${isa} PRIVATE unbraid_internal)
  list(APPEND objects $<TARGET_OBJECTS:unbraid_${isa}>)
endforeach()

add_library(unbraid_static STATIC ${objects})
add_library(unbraid_shared SHARED ${objects})
foreach(library unbraid_static unbraid_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE PkgConfig::CORE Threads::Threads m)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME unbraid
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
set_target_properties(unbraid_shared PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
