set(libraries use_openblas use_jansson use_kissfft ${UNBRAID_SYSTEM_LIBRARIES})

# What the library's own sources, and the tests of its parts, compile and link with.
add_library(unbraid_internal INTERFACE)
target_include_directories(unbraid_internal INTERFACE ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(unbraid_internal INTERFACE ${libraries})
if(WIN32)
  target_include_directories(unbraid_internal INTERFACE platform/windows/include)
  target_compile_options(unbraid_internal INTERFACE
                         -include${CMAKE_CURRENT_SOURCE_DIR}/platform/windows/libc.h)
endif()

file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS *.c)
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS *.simd.c)
file(GLOB platform_sources CONFIGURE_DEPENDS ${UNBRAID_PLATFORM}/*.c)
list(FILTER plain_sources EXCLUDE REGEX "\\.simd\\.c$|/(posix|windows)/[^/]*$")
list(FILTER platform_sources EXCLUDE REGEX "/(program|launcher)\\.c$")

add_library(unbraid_plain OBJECT ${plain_sources} ${platform_sources})
target_link_libraries(unbraid_plain PRIVATE unbraid_internal)
set_source_files_properties(base/job.c PROPERTIES COMPILE_DEFINITIONS
                            UNBRAID_VERSION="${PROJECT_VERSION}")
include(report/assets/embed.cmake)
embed_page(unbraid_plain)
add_header_wrapper(unbraid_decimal base/decimal.cpp use_dragonbox)
set(objects $<TARGET_OBJECTS:unbraid_plain> $<TARGET_OBJECTS:unbraid_decimal>
            ${UNBRAID_BUILT_OBJECTS})

# The compiler knows its target, which may not be the processor that the system names.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" UNBRAID_X86)
set(instruction_sets baseline)
if(UNBRAID_X86)
  list(APPEND instruction_sets avx2 avx512)
endif()
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mfma)
foreach(isa ${instruction_sets})
  add_library(unbraid_${isa} OBJECT ${simd_sources})
  target_compile_definitions(unbraid_${isa} PRIVATE UB_ISA_NAME=${isa})
  target_compile_options(unbraid_${isa} PRIVATE ${${isa}_flags})
  if(WIN32 AND CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT isa STREQUAL baseline)
    # There GCC spills wide vectors with aligned moves, to a stack aligned to only 16 bytes.
    target_compile_options(unbraid_${isa} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
  target_link_libraries(unbraid_${isa} PRIVATE unbraid_internal)
  list(APPEND objects $<TARGET_OBJECTS:unbraid_${isa}>)
endforeach()
set(UNBRAID_CORE_OBJECTS ${objects} PARENT_SCOPE)

add_library(unbraid_static STATIC ${objects})
add_library(unbraid_shared SHARED ${objects})
foreach(library unbraid_static unbraid_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${libraries})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME unbraid LINKER_LANGUAGE C
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
offer_header(unbraid_shared unbraid.h)
