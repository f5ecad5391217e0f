# The kernels without torch, under AddressSanitizer and UBSan.
cmake_minimum_required(VERSION 3.25)
project(gridwarp_native_tests LANGUAGES CXX)

set(CSRC ${CMAKE_CURRENT_SOURCE_DIR}/../../csrc)
set(INSTRUCTION_SETS portable CACHE STRING "The CPU kernels to build")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
# Unoptimised code keeps every access, and compiles several times faster.
add_compile_options(${sanitize} -O0 -ffp-contract=off -Wno-psabi)
add_link_options(${sanitize})
include_directories(${CSRC})

include(${CSRC}/cpu/kernels.cmake)
add_executable(cpu_driver driver.cpp)
gridwarp_add_cpu_kernels(cpu_driver ${INSTRUCTION_SETS})

file(GLOB cuda_sources CONFIGURE_DEPENDS ${CSRC}/cuda/*.cu)
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
add_library(cuda_on_host STATIC ${cuda_sources} ${CSRC}/core/dispatch.cpp cuda_shim/scheduler.cpp
            driver.cpp)
target_include_directories(cuda_on_host PUBLIC cuda_shim)
target_compile_definitions(cuda_on_host PRIVATE GRIDWARP_CUDA_SHIM)

# A driver whose copy of one kernel file has `original` replaced. The linker takes that copy in
# place of the library's.
function(add_cuda_driver name file original replacement)
  file(READ ${CSRC}/cuda/${file} source)
  string(REPLACE "${original}" "${replacement}" changed "${source}")
  if(original AND changed STREQUAL source)
    message(FATAL_ERROR "${file} no longer has the text that ${name} replaces")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CSRC}/cuda/${file})
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "@changed@" @ONLY)
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} cuda_on_host)
endfunction()

add_cuda_driver(cuda_driver copy.cu "" "")
add_cuda_driver(off_by_one copy.cu "point + lane >= job.points" "point + lane > job.points")
add_cuda_driver(missing_barrier copy.cu "__syncthreads();" "")
add_cuda_driver(partial_warp affine_grid.cu "Pack<P, R> grad{};"
                "if (!active) return; Pack<P, R> grad{};")
