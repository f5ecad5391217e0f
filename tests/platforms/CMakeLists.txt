# The kernels as the package builds them, under the driver of the native tests.
cmake_minimum_required(VERSION 3.25)
project(gridwarp_platform_tests LANGUAGES CXX)

set(GRIDWARP_PYTHON ON)
set(GRIDWARP_CUDA OFF)
add_subdirectory(../.. kernels)

add_executable(cpu_driver ../native/driver.cpp)
target_compile_features(cpu_driver PRIVATE cxx_std_20)
target_include_directories(cpu_driver PRIVATE ../../csrc)
target_link_libraries(cpu_driver gridwarp)
