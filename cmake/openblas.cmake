# Makes the target use_openblas: from an unpacked wheel of scipy-openblas32, or the machine's own.
set(UNBRAID_OPENBLAS "" CACHE PATH "The folder scipy_openblas32 of that package's wheel")
option(UNBRAID_EMBED_OPENBLAS "Link the machine's OpenBLAS into the program, if it has an archive" ON)

# Makes the target embedded_openblas. The shared library has 12,000 names to bind at each start,
# which takes a third of a small fit's time. blas_guard.c looks up the two that are exported here.
function(embed_openblas)
  include(CheckFunctionExists)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_LIBRARIES ${openblas_LIBDIR}/libopenblas.a -l:libgfortran.so.5 -pthread m)
  set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:--as-needed LINKER:--export-dynamic-symbol=blas_memory_alloc
                                  LINKER:--export-dynamic-symbol=blas_memory_free)
  check_function_exists(dgeev_ UNBRAID_OPENBLAS_ARCHIVE_LINKS)
  if(UNBRAID_OPENBLAS_ARCHIVE_LINKS)
    add_library(embedded_openblas INTERFACE)
    target_link_libraries(embedded_openblas INTERFACE ${CMAKE_REQUIRED_LIBRARIES})
    target_link_options(embedded_openblas INTERFACE ${CMAKE_REQUIRED_LINK_OPTIONS})
  endif()
endfunction()

# pip has put the wheel in the build's environment, which lies elsewhere each time.
if(SKBUILD AND NOT UNBRAID_OPENBLAS)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -X utf8 -c
                          "import scipy_openblas32 as s; print(s.__path__[0], end='')"
                  OUTPUT_VARIABLE folder ERROR_QUIET)
  file(TO_CMAKE_PATH "${folder}" UNBRAID_OPENBLAS)
endif()

if(NOT UNBRAID_OPENBLAS)
  use_installed(openblas openblas)
  if(NOT TARGET use_openblas)
    message(FATAL_ERROR "pkg-config finds no OpenBLAS. Install one, or run `pip install --target "
            "FOLDER scipy-openblas32` and give -DUNBRAID_OPENBLAS=FOLDER/scipy_openblas32.")
  endif()
  if(UNBRAID_EMBED_OPENBLAS AND CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT UNBRAID_SANITIZE)
    embed_openblas()
  endif()
  return()
endif()

if(WIN32)
  set(UNBRAID_OPENBLAS_LIBRARY ${UNBRAID_OPENBLAS}/lib/scipy_openblas.dll)
  file(COPY ${UNBRAID_OPENBLAS_LIBRARY} DESTINATION ${PROJECT_BINARY_DIR})
else()
  set(UNBRAID_OPENBLAS_LIBRARY
      ${UNBRAID_OPENBLAS}/lib/libscipy_openblas${CMAKE_SHARED_LIBRARY_SUFFIX})
endif()
use_built(openblas ${UNBRAID_OPENBLAS}/include ${UNBRAID_OPENBLAS_LIBRARY})
target_compile_definitions(use_openblas INTERFACE BLAS_SYMBOL_PREFIX=scipy_)
