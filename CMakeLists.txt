cmake_minimum_required(VERSION 3.18)
project(unbraid VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Blind source separation with hidden Markov, autoregressive sources")

# The number in the soname. It rises when programs must be compiled again.
set(UNBRAID_ABI 1)

option(UNBRAID_TESTS "Build the tests" ON)
option(UNBRAID_PYTHON "Build the Python package" OFF)
option(UNBRAID_WERROR "Treat warnings as errors" OFF)
set(UNBRAID_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_VISIBILITY_PRESET hidden)
# The C++ that reads and prints numbers needs no run-time library, which would slow every start.
set(CMAKE_CXX_LINKER_PREFERENCE_PROPAGATES OFF)
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/platform.cmake)
include(cmake/dependencies.cmake)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
# Strict C11 turns fused multiply-adds off. -ffast-math would change the host process. ARM Linux
# alone would make char unsigned.
add_compile_options(-Wall -Wextra -Wshadow -Wvla -ffp-contract=fast -fno-math-errno -fsigned-char
                    $<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes> $<$<BOOL:${UNBRAID_WERROR}>:-Werror>)
if(UNBRAID_SANITIZE)
  add_compile_options(-fsanitize=${UNBRAID_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # A sanitizer calls dlopen from its own library, for which only the older kind of run path counts.
  add_link_options(-fsanitize=${UNBRAID_SANITIZE} $<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
endif()

# Objects from one C++ file, which offers a library of headers to C.
function(add_header_wrapper name source library)
  add_library(${name} OBJECT ${source})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_options(${name} PRIVATE -fno-exceptions -fno-rtti)
  if(UNBRAID_SANITIZE AND CMAKE_CXX_COMPILER_ID MATCHES Clang)
    # These checks need the C++ run-time library.
    target_compile_options(${name} PRIVATE -fno-sanitize=function,vptr)
  endif()
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden)
endfunction()

add_subdirectory(src)
add_subdirectory(formats)
add_subdirectory(cli)
if(UNBRAID_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)

if(UNBRAID_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_executable(bench_passes bench/passes.c)
  target_link_libraries(bench_passes PRIVATE unbraid_static unbraid_internal)
endif()
