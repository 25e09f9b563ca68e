# Sources of the libraries that a machine lacks: their makers' releases, each pinned by its hash.
# Whichever way an archive comes, no other bytes are accepted.

# Each release: the name of Debian's source package, the makers' address, and the SHA-256.
set(release_jansson jansson https://github.com/akheron/jansson/archive/v2.14.tar.gz
    c739578bf6b764aa0752db9a2fdadcfe921c78f1228c7ec0bb47fa804c55d17b)
set(release_kissfft kissfft https://github.com/mborgerding/kissfft/archive/refs/tags/131.1.0.tar.gz
    76c1aac87ddb7258f34b08a13f0eebf9e53afa299857568346aa5c82bcafaf1a)
set(release_fast_float fast-float
    https://github.com/fastfloat/fast_float/archive/refs/tags/v3.9.0.tar.gz
    a10443e13748291709b422b2da49fc6753a1a43bf24205d4600595dfe3d811bb)
set(release_dragonbox dragonbox https://github.com/jk-jeon/dragonbox/archive/refs/tags/1.1.3.tar.gz
    09d63b05e9c594ec423778ab59b7a5aa1d76fdd71d25c7048b0258c4ec9c3384)
set(release_sndfile libsndfile
    https://github.com/libsndfile/libsndfile/archive/refs/tags/1.2.0.tar.gz
    62dc4e2bcd45f6f0e89cbc3522cc90eb174dca0eef0a0d19ead289833b390cd7)
set(release_cmocka cmocka https://cmocka.org/files/1.1/cmocka-1.1.5.tar.xz
    f0ccd8242d55e2fd74b16ba518359151f6f8383ff8aef4976e48393f77bba8b6)

# The environment reaches a build that pip starts.
set(UNBRAID_RELEASES "$ENV{UNBRAID_RELEASES}" CACHE PATH "A folder that holds release archives")
set(routes apt,makers)
if(DEFINED ENV{UNBRAID_FETCH})
  set(routes "$ENV{UNBRAID_FETCH}")
endif()
set(UNBRAID_FETCH "${routes}" CACHE STRING "How to get other archives: apt, makers, both or none")

# Sets `archive` to a file in these folders that has the hash, if there is one.
function(find_archive hash)
  foreach(folder ${ARGN})
    file(GLOB candidates ${folder}/*.tar.gz ${folder}/*.tar.xz)
    foreach(candidate ${candidates})
      file(SHA256 ${candidate} found)
      if(found STREQUAL hash)
        set(archive ${candidate} PARENT_SCOPE)
      endif()
    endforeach()
  endforeach()
endfunction()

# Unpacks a release into the build folder, once, and sets `source` to its tree. `need` is REQUIRED,
# or OPTIONAL to leave `source` empty if the release cannot be had.
function(obtain name need)
  list(GET release_${name} 0 package)
  list(GET release_${name} 1 address)
  list(GET release_${name} 2 hash)
  set(downloads ${CMAKE_BINARY_DIR}/releases)
  string(SUBSTRING ${hash} 0 8 version)
  set(tree ${downloads}/${name}-${version})
  set(source ${tree} PARENT_SCOPE)
  if(EXISTS ${tree})
    return()
  endif()

  file(MAKE_DIRECTORY ${downloads})
  set(archive "")
  set(report "")
  find_archive(${hash} ${UNBRAID_RELEASES} ${downloads})
  # Debian keeps the makers' archives unchanged, and many machines reach nothing but its mirror.
  if(NOT archive AND UNBRAID_FETCH MATCHES apt AND EXISTS /etc/debian_version)
    execute_process(COMMAND sh ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../scripts/apt-fetch ${package}
                    WORKING_DIRECTORY ${downloads} OUTPUT_QUIET ERROR_VARIABLE report)
    find_archive(${hash} ${downloads})
  endif()
  if(NOT archive AND UNBRAID_FETCH MATCHES makers)
    get_filename_component(file ${address} NAME)
    file(DOWNLOAD ${address} ${downloads}/${name}-${file} TLS_VERIFY ON INACTIVITY_TIMEOUT 60
         STATUS status)
    list(GET status 1 outcome)
    string(APPEND report "The download ended with: ${outcome}")
    find_archive(${hash} ${downloads})
  endif()
  if(NOT archive)
    set(source "" PARENT_SCOPE)
    set(severity WARNING)
    if(need STREQUAL REQUIRED)
      set(severity FATAL_ERROR)
    endif()
    message(${severity} "${name} is not installed, and no archive of it has the SHA-256 ${hash}. "
            "Install it, or put ${address} in a folder that UNBRAID_RELEASES names.\n${report}")
    return()
  endif()

  message(STATUS "Building ${name} from ${archive}")
  file(REMOVE_RECURSE ${tree}.part)
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${tree}.part)
  file(GLOB top ${tree}.part/*)
  file(RENAME ${top} ${tree})
  file(REMOVE_RECURSE ${tree}.part)
endfunction()
