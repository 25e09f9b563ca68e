# Chooses the folder of src/platform, and what each system needs of the compiler and the linker.
if(NOT CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" OR MSVC)
  message(FATAL_ERROR "unbraid's kernels use the vector types of GCC and Clang, which "
          "${CMAKE_C_COMPILER} lacks. On Windows, put MinGW-w64 (from MSYS2, say) first in PATH.")
endif()

set(UNBRAID_PLATFORM ${PROJECT_SOURCE_DIR}/src/platform/posix)
set(UNBRAID_SYSTEM_LIBRARIES -pthread m ${CMAKE_DL_LIBS})
set(UNBRAID_ORIGIN $ORIGIN)
add_compile_definitions(_GNU_SOURCE)

# The manual page and completions come from running the program, and serve POSIX shells.
if(NOT WIN32 AND NOT CMAKE_CROSSCOMPILING)
  set(UNBRAID_MANUAL ON)
endif()

if(APPLE)
  list(APPEND UNBRAID_SYSTEM_LIBRARIES iconv)
  set(UNBRAID_ORIGIN @loader_path)
elseif(WIN32)
  set(UNBRAID_PLATFORM ${PROJECT_SOURCE_DIR}/src/platform/windows)
  set(UNBRAID_SYSTEM_LIBRARIES -pthread)
  # Windows 10, and C99's printf.
  add_compile_definitions(_WIN32_WINNT=0x0A00 __USE_MINGW_ANSI_STDIO=1)
  # No DLL of the compiler's is needed afterwards. The others must lie beside the program.
  add_link_options(-static)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# Versions a shared library, which offers the functions of that header. On Windows a list of exports
# says so, and lets the static library share its objects.
function(offer_header library header)
  set_target_properties(${library} PROPERTIES SOVERSION ${UNBRAID_ABI}
                        VERSION ${UNBRAID_ABI}.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH})
  if(WIN32)
    set(header ${PROJECT_SOURCE_DIR}/include/${header})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(READ ${header} text)
    string(REGEX MATCHALL "\nUNBRAID_API [^(]*" declarations "${text}")
    list(TRANSFORM declarations REPLACE ".*[ *\n]" "\n")
    string(CONCAT exports EXPORTS ${declarations})
    file(CONFIGURE OUTPUT ${library}.def CONTENT "${exports}\n")
    target_sources(${library} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${library}.def)
    set_target_properties(${library} PROPERTIES SUFFIX -${UNBRAID_ABI}.dll)
  elseif(NOT APPLE)
    # Hidden visibility does not cover what the C++ library's templates instantiate.
    file(CONFIGURE OUTPUT ${library}.map CONTENT "{ global: unbraid_*; local: *; };\n")
    target_link_options(${library} PRIVATE
                        LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${library}.map)
  endif()
endfunction()
