# Debian keeps each build of OpenBLAS in a folder of its own, so the loader can be led to any.
if(UNBRAID_OPENBLAS OR NOT EXISTS /etc/debian_version)
  return()
endif()
set(libraries /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/wide)
file(CREATE_LINK ${libraries}/openblas64-pthread/libopenblas64.so.0
     ${CMAKE_CURRENT_BINARY_DIR}/wide/libopenblas.so.0 SYMBOLIC)
foreach(flavour serial openmp wide)
  add_test(NAME platform_openblas_${flavour} COMMAND platform_test_openblas ${flavour})
  set(folders ${libraries}/openblas-${flavour}:${CMAKE_CURRENT_BINARY_DIR}/${flavour})
  set_tests_properties(platform_openblas_${flavour} PROPERTIES TIMEOUT 300
                       ENVIRONMENT "LD_LIBRARY_PATH=${folders};OMP_NUM_THREADS=4")
endforeach()
target_link_options(platform_test_openblas PRIVATE LINKER:--enable-new-dtags)
