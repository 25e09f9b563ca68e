file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(unbraid_cli ${sources} ../src/platform/posix/program.c)
target_include_directories(unbraid_cli PRIVATE .)
# Whole archives, so that a name defined in both is an error and not a silent choice.
target_link_libraries(unbraid_cli PRIVATE -Wl,--whole-archive unbraid_formats unbraid_static
                      -Wl,--no-whole-archive)
set_target_properties(unbraid_cli PROPERTIES OUTPUT_NAME unbraid
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The program writes its own manual page and completions, so they always match its options.
add_custom_command(TARGET unbraid_cli POST_BUILD
                   COMMAND unbraid_cli generate man > unbraid.1
                   COMMAND unbraid_cli generate bash > unbraid.bash
                   COMMAND unbraid_cli generate zsh > _unbraid
                   WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
