# The harness is always compiled, so that it cannot go stale, but linked only for libFuzzer.
add_library(formats_fuzz_harness OBJECT harness.c)
target_link_libraries(formats_fuzz_harness PUBLIC unbraid_formats)
if(UNBRAID_SANITIZE MATCHES fuzzer-no-link)
  # Clang lacks the macro by which these two know to mark the ends of their memory.
  set_source_files_properties(
    ${PROJECT_SOURCE_DIR}/src/base/memory.c ${PROJECT_SOURCE_DIR}/formats/files/map.c
    TARGET_DIRECTORY unbraid_plain unbraid_formats
    PROPERTIES COMPILE_DEFINITIONS __SANITIZE_ADDRESS__)
  add_executable(formats_fuzz)
  target_link_libraries(formats_fuzz PRIVATE formats_fuzz_harness)
  target_link_options(formats_fuzz PRIVATE -fsanitize=fuzzer)
endif()
