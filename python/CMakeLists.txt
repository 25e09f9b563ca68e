find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# Outside a wheel, <build>/python is an importable copy of the package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/unbraid)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unbraid unbraid/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/unbraid/${module} ${package}/${module}
       COPY_ON_ERROR SYMBOLIC)
endforeach()

set(headers ${PROJECT_SOURCE_DIR}/include/unbraid.h ${PROJECT_SOURCE_DIR}/include/unbraid_files.h)
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/native/generate.py)
set(watch ${CMAKE_CURRENT_SOURCE_DIR}/native/watch.h)
add_custom_command(OUTPUT binding.c DEPENDS ${generator} ${headers} ${watch}
                   COMMAND Python::Interpreter ${generator} binding.c ${headers} ${watch})
add_library(unbraid_native MODULE binding.c native/watch.c)
set_source_files_properties(binding.c PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(unbraid_native PRIVATE native)
target_link_libraries(unbraid_native PRIVATE unbraid_public)
# cffi keeps to the stable ABI, so one wheel serves every later Python.
set_target_properties(unbraid_native PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})

# The folder of the program, within the package. The version tells this copy from others that share
# a prefix under other Pythons.
set(programs programs-${PROJECT_VERSION})
if(WIN32)
  # The module finds OpenBLAS only beside itself, and so does the program.
  set(programs .)
  get_filename_component(libraries ${Python_LIBRARY_RELEASE} DIRECTORY)
  target_include_directories(unbraid_native SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
  target_link_libraries(unbraid_native PRIVATE ${libraries}/python3.lib)
  # Before 3.12, pyconfig.h takes any compiler but Microsoft's for a 32-bit one.
  target_compile_definitions(unbraid_native PRIVATE MS_WIN64=)
  set_target_properties(unbraid_native PROPERTIES SUFFIX .pyd)
else()
  target_link_libraries(unbraid_native PRIVATE Python::Module)
  target_link_options(unbraid_native PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
endif()
set(UNBRAID_WHEEL_PROGRAMS ${programs} PARENT_SCOPE)

add_executable(unbraid_launcher ${UNBRAID_PLATFORM}/launcher.c)
target_compile_definitions(unbraid_launcher PRIVATE
                           PROGRAM="unbraid/${programs}/unbraid${CMAKE_EXECUTABLE_SUFFIX}")
set_target_properties(unbraid_launcher PROPERTIES OUTPUT_NAME unbraid
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
