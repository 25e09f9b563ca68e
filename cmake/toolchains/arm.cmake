# 64-bit ARM Linux from another processor's Debian, run under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
# A processor with NEON alone: the default has SVE, which OpenBLAS would use and qemu runs slowly.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a72 -L ${CMAKE_FIND_ROOT_PATH})
include(${CMAKE_CURRENT_LIST_DIR}/foreign.cmake)
