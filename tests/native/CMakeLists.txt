# The kernels without torch, under AddressSanitizer and UBSan, or under ThreadSanitizer. Their
# assertions are active.
cmake_minimum_required(VERSION 3.25)
project(gridwarp_native_tests LANGUAGES CXX)

set(CSRC ${CMAKE_CURRENT_SOURCE_DIR}/../../csrc)
set(INSTRUCTION_SET portable CACHE STRING "The CPU kernels to build: portable or avx2")
option(THREAD_SANITIZER "Look for races in the CPU kernels" OFF)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(THREAD_SANITIZER)
  # Counting paths takes a lock, which would order the threads and so hide their races.
  set(sanitize -fsanitize=thread)
  # All instruction sets share their threading, and the widest stores reach furthest.
  add_compile_options(-march=native)
else()
  # AddressSanitizer reports a null pointer anyway. The two parameters shorten the build.
  set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=null,vptr
               -fno-sanitize-recover=all --param=asan-instrumentation-with-call-threshold=0
               --param=asan-use-after-return=0)
  add_compile_definitions(GRIDWARP_COUNT_PATHS)
endif()
# Unoptimised code keeps every access, and compiles several times faster.
add_compile_options(${sanitize} -O0 -ffp-contract=off -Wno-psabi)
add_link_options(${sanitize})
# Each call starts a driver, and relocating its sanitizer data would take longer than the call.
add_compile_options(-fno-pie)
add_link_options(-no-pie)
include_directories(${CSRC})

include(${CSRC}/cpu/kernels.cmake)
add_executable(cpu_driver driver.cpp)
# The back end needs a set of this name, so the one that is wanted takes it.
gridwarp_add_cpu_kernels(cpu_driver portable)
if(INSTRUCTION_SET STREQUAL avx2)
  target_compile_options(cpu_driver_portable PRIVATE -march=haswell)
endif()

if(THREAD_SANITIZER)
  return()
endif()

# Without its messages, UBSan builds a quarter faster. AddressSanitizer prints the trap's stack.
target_compile_options(cpu_driver_portable PRIVATE -fsanitize-undefined-trap-on-error)

file(GLOB cuda_sources CONFIGURE_DEPENDS ${CSRC}/cuda/*.cu)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
add_executable(cuda_driver ${cuda_sources} ${CSRC}/core/dispatch.cpp driver.cpp)
target_include_directories(cuda_driver PRIVATE cuda_shim)
target_compile_definitions(cuda_driver PRIVATE GRIDWARP_DRIVES_CUDA GRIDWARP_CUDA_VERSION="host")
# See Note [Complete initialisers] in core/math.h.
target_compile_options(cuda_driver PRIVATE -Werror=missing-field-initializers)
