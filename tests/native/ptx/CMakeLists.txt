# The test driver, linked with the objects that nvcc made for gridwarp and with the PTX interpreter.
cmake_minimum_required(VERSION 3.25)
project(gridwarp_ptx_tests LANGUAGES CXX)

set(KERNEL_OBJECTS "" CACHE STRING "The objects of csrc/cuda, from a build of gridwarp")
set(CSRC ${CMAKE_CURRENT_SOURCE_DIR}/../../../csrc)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(CUDAToolkit REQUIRED)

file(GLOB interpreter CONFIGURE_DEPENDS *.cpp)
add_executable(ptx_driver ../driver.cpp ${interpreter} ${CSRC}/core/dispatch.cpp ${KERNEL_OBJECTS})
target_include_directories(ptx_driver PRIVATE ${CSRC})
target_compile_definitions(ptx_driver PRIVATE GRIDWARP_COUNT_PATHS GRIDWARP_DRIVES_CUDA
                           GRIDWARP_DRIVES_PTX)
target_compile_options(ptx_driver PRIVATE -O2 -Wall -Wextra -ffp-contract=off)
target_link_libraries(ptx_driver CUDA::cudart_static)
target_link_options(ptx_driver PRIVATE
                    LINKER:--wrap=__cudaRegisterFunction,--wrap=cudaLaunchKernel,--wrap=cudaMemsetAsync)

add_library(old_driver SHARED ../old_cuda_driver.cpp)
set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY old_driver)
