file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
# Objects and not archives, so that a name defined twice is an error and not a silent choice.
add_executable(unbraid_cli ${sources} ${UNBRAID_PLATFORM}/program.c ${UNBRAID_CORE_OBJECTS}
               $<TARGET_OBJECTS:unbraid_formats>)
target_include_directories(unbraid_cli PRIVATE .)
target_link_libraries(unbraid_cli PRIVATE $<TARGET_NAME_IF_EXISTS:embedded_openblas> unbraid_formats)
set_target_properties(unbraid_cli PROPERTIES OUTPUT_NAME unbraid LINKER_LANGUAGE C
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The program writes its own manual page and completions, so they always match its options.
if(UNBRAID_MANUAL)
  add_custom_command(TARGET unbraid_cli POST_BUILD
                     COMMAND unbraid_cli generate man > unbraid.1
                     COMMAND unbraid_cli generate bash > unbraid.bash
                     COMMAND unbraid_cli generate zsh > _unbraid
                     WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
