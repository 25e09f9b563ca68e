# Makes the target use_openblas: from an unpacked wheel of scipy-openblas32, or the machine's own.
set(UNBRAID_OPENBLAS "" CACHE PATH "The folder scipy_openblas32 of that package's wheel")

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
