# The harness is always compiled, so that it cannot go stale, but linked only for libFuzzer.
add_library(formats_fuzz_harness OBJECT harness.c)
target_link_libraries(formats_fuzz_harness PUBLIC unbraid_formats)
if(UNBRAID_SANITIZE MATCHES fuzzer-no-link)
  add_executable(formats_fuzz)
  target_link_libraries(formats_fuzz PRIVATE formats_fuzz_harness)
  target_link_options(formats_fuzz PRIVATE -fsanitize=fuzzer)
endif()
