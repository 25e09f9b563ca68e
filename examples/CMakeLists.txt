# A project of its own, which builds the C example against an installed unbraid.
cmake_minimum_required(VERSION 3.18)
project(unbraid_example LANGUAGES C)

find_package(unbraid 0.1 REQUIRED)

add_executable(separate separate.c)
target_link_libraries(separate PRIVATE unbraid::unbraid)

add_executable(separate_static separate.c)
target_link_libraries(separate_static PRIVATE unbraid::static)

add_executable(clean_file clean_file.c)
target_link_libraries(clean_file PRIVATE unbraid::files)
