# The mock GPU, and the native test driver on top of it.
cmake_minimum_required(VERSION 3.25)
project(gridwarp_mock_gpu LANGUAGES CXX)

set(KERNEL_OBJECTS "" CACHE STRING "The objects of csrc/cuda, from a build of gridwarp")
set(CSRC ${CMAKE_CURRENT_SOURCE_DIR}/../../csrc)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
find_package(CUDAToolkit REQUIRED)
include_directories(${CSRC} ..)
add_compile_options(-O2 -Wall -Wextra -ffp-contract=off)

# It holds its own copy of the CUDA back end. The installed one has the real runtime linked in,
# where no preloaded library can reach it.
file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp ../native/ptx/*.cpp)
add_library(mock_gpu SHARED ${sources} ${CSRC}/core/dispatch.cpp ${KERNEL_OBJECTS})
target_include_directories(mock_gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
# The interpreter is faster where calls between its files can be inlined.
target_compile_options(mock_gpu PRIVATE -flto=auto -fno-semantic-interposition)
target_link_options(mock_gpu PRIVATE -flto=auto)
# torch opens the driver by this name.
set_target_properties(mock_gpu PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)

add_executable(ptx_driver ../native/driver.cpp)
target_compile_definitions(ptx_driver PRIVATE GRIDWARP_DRIVES_CUDA GRIDWARP_DRIVES_PTX)
target_link_libraries(ptx_driver mock_gpu)

add_library(old_driver SHARED ../native/old_cuda_driver.cpp)
set_target_properties(old_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY old_driver)
