find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# Outside a wheel, <build>/python is an importable copy of the package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/unbraid)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unbraid unbraid/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/unbraid/${module} ${package}/${module} SYMBOLIC)
endforeach()

set(header ${PROJECT_SOURCE_DIR}/include/unbraid.h)
set(generator ${CMAKE_CURRENT_SOURCE_DIR}/native/generate.py)
set(watch ${CMAKE_CURRENT_SOURCE_DIR}/native/watch.h)
add_custom_command(OUTPUT binding.c DEPENDS ${generator} ${header} ${watch}
                   COMMAND Python::Interpreter ${generator} binding.c ${header} ${watch})
Python_add_library(unbraid_native MODULE binding.c native/watch.c)
set_source_files_properties(binding.c PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(unbraid_native PRIVATE native)
target_link_libraries(unbraid_native PRIVATE unbraid_static)
target_link_options(unbraid_native PRIVATE LINKER:--exclude-libs,ALL)
# cffi keeps to the stable ABI, so one wheel serves every later Python.
set_target_properties(unbraid_native PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH_USE_LINK_PATH ON)

# The version tells this copy from others that share a prefix under other Pythons.
set(UNBRAID_WHEEL_PROGRAMS unbraid/programs-${PROJECT_VERSION})
set(UNBRAID_WHEEL_PROGRAMS ${UNBRAID_WHEEL_PROGRAMS} PARENT_SCOPE)
add_executable(unbraid_launcher ../src/platform/posix/launcher.c)
target_compile_definitions(unbraid_launcher PRIVATE PROGRAM="${UNBRAID_WHEEL_PROGRAMS}/unbraid")
set_target_properties(unbraid_launcher PROPERTIES OUTPUT_NAME unbraid
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
