# Makes a target use_NAME for each library: the machine's own if pkg-config knows it, or else one
# built from its release. A library that is optional and cannot be had gets no target.
#
# This comes before the project's warnings, which other people's code need not pass.
include(${CMAKE_CURRENT_LIST_DIR}/releases.cmake)
find_package(PkgConfig QUIET)

# Lets the variables below stand for the releases' options, and CMake 4 read their lists.
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
set(CMAKE_POLICY_DEFAULT_CMP0063 NEW)
set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
set(BUILD_SHARED_LIBS OFF)

function(use_installed name package)
  # On Windows, Python would not find the DLLs of what is linked to the package itself.
  if(PKG_CONFIG_FOUND AND NOT (WIN32 AND SKBUILD AND name MATCHES "jansson|kissfft|libisal"))
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  endif()
  if(TARGET PkgConfig::${name})
    add_library(use_${name} INTERFACE)
    target_link_libraries(use_${name} INTERFACE PkgConfig::${name})
  endif()
endfunction()

# use_built(NAME FOLDERS_OF_HEADERS [TARGET])
function(use_built name headers)
  add_library(use_${name} INTERFACE)
  target_include_directories(use_${name} SYSTEM INTERFACE ${headers})
  target_link_libraries(use_${name} INTERFACE ${ARGN})
endfunction()

# ---- The core library. What is built for it goes into it, so that the static one is whole. ----

include(${CMAKE_CURRENT_LIST_DIR}/openblas.cmake)
set(UNBRAID_BUILT_OBJECTS "")

use_installed(jansson jansson)
if(NOT TARGET use_jansson)
  obtain(jansson REQUIRED)
  set(JANSSON_EXAMPLES OFF)
  set(JANSSON_BUILD_DOCS OFF)
  set(JANSSON_WITHOUT_TESTS ON)
  set(JANSSON_INSTALL OFF)
  add_subdirectory(${source} jansson EXCLUDE_FROM_ALL)
  use_built(jansson ${PROJECT_BINARY_DIR}/jansson/include)
  list(APPEND UNBRAID_BUILT_OBJECTS $<TARGET_OBJECTS:jansson>)
endif()

use_installed(kissfft kissfft-float)
if(NOT TARGET use_kissfft)
  obtain(kissfft REQUIRED)
  add_library(kissfft OBJECT ${source}/kiss_fft.c ${source}/kiss_fftr.c)
  use_built(kissfft ${source})
  list(APPEND UNBRAID_BUILT_OBJECTS $<TARGET_OBJECTS:kissfft>)
endif()

foreach(name fast_float dragonbox)
  find_path(${name}_headers ${name}/${name}.h PATH_SUFFIXES dragonbox-1.1.3)
  if(${name}_headers)
    use_built(${name} ${${name}_headers})
  else()
    obtain(${name} REQUIRED)
    use_built(${name} ${source}/include)
  endif()
endforeach()

# ---- File formats ----

set(UNBRAID_LACKS "")
use_installed(libisal libisal)
use_installed(libzip libzip)
use_installed(hdf5 hdf5)
use_installed(sndfile sndfile)
if(NOT TARGET use_sndfile)
  obtain(sndfile OPTIONAL)
  if(source)
    # FLAC, Ogg and MP3 would each need a library of their own.
    foreach(part ENABLE_EXTERNAL_LIBS ENABLE_MPEG BUILD_PROGRAMS BUILD_EXAMPLES BUILD_TESTING
                 ENABLE_CPACK ENABLE_PACKAGE_CONFIG INSTALL_PKGCONFIG_MODULE)
      set(${part} OFF)
    endforeach()
    foreach(package ALSA Sndio Ogg Vorbis FLAC Opus mp3lame Mpg123 Speex SQLite3)
      set(CMAKE_DISABLE_FIND_PACKAGE_${package} ON)
    endforeach()
    set(UNBRAID_LACKS codecs)
    add_subdirectory(${source} sndfile EXCLUDE_FROM_ALL)
    use_built(sndfile "${source}/include;${PROJECT_BINARY_DIR}/sndfile/include" $<LINK_ONLY:sndfile>)
  endif()
endif()

foreach(name sndfile libzip hdf5 libisal)
  if(NOT TARGET use_${name})
    list(APPEND UNBRAID_LACKS ${name})
  endif()
endforeach()
if(UNBRAID_LACKS)
  message(STATUS "Files that need these will be refused: ${UNBRAID_LACKS}")
endif()

# ---- Tests ----

if(UNBRAID_TESTS)
  use_installed(cmocka cmocka)
  if(NOT TARGET use_cmocka)
    obtain(cmocka REQUIRED)
    add_library(cmocka STATIC ${source}/src/cmocka.c)
    target_include_directories(cmocka PRIVATE ${source}/include)
    target_compile_definitions(cmocka PRIVATE HAVE_INTTYPES_H HAVE_SIGNAL_H HAVE_STRINGS_H)
    use_built(cmocka ${source}/include cmocka)
  endif()
endif()
