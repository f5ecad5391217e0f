cmake_minimum_required(VERSION 3.25)
project(gridwarp VERSION 0.1.0 LANGUAGES CXX)

option(GRIDWARP_PYTHON "Build the Python module" OFF)
option(GRIDWARP_CUDA "Build the CUDA kernels if torch has CUDA and nvcc is found" ON)
set(TORCH_ROOT "" CACHE PATH "LibTorch, or torch's package folder; by default that of python3")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# With stack clash protection, a stack that is too small faults instead of overwriting other memory.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-fstack-clash-protection>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fstack-clash-protection>")
# g++ 12.2 rewrites some loops to index from address 0, mistakes that for a null pointer, and then
# deletes the calls of their function.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-delete-null-pointer-checks>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-delete-null-pointer-checks>")
include_directories(csrc)

# torch's folders are used directly: find_package(Torch) would want the whole CUDA toolkit.
if(NOT TORCH_ROOT)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import torch; print(torch.__path__[0])"
    OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
set(torch_includes ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
set(torch_libraries ${TORCH_ROOT}/lib/libtorch_cpu.so ${TORCH_ROOT}/lib/libc10.so)

include(csrc/cpu/kernels.cmake)
file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS csrc/ops/*.cpp)
add_library(gridwarp SHARED ${ops_sources})
# Parsing torch's headers takes longer than compiling any of these files, so it is done once.
set_target_properties(gridwarp PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
gridwarp_add_cpu_kernels(gridwarp portable avx2)
target_include_directories(gridwarp PRIVATE csrc/include)
target_include_directories(gridwarp SYSTEM PRIVATE ${torch_includes})
target_link_libraries(gridwarp PRIVATE ${torch_libraries})

if(GRIDWARP_CUDA AND EXISTS ${TORCH_ROOT}/lib/libc10_cuda.so)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin)
endif()
if(GRIDWARP_CUDA AND CMAKE_CUDA_COMPILER)
  include(csrc/cuda/kernels.cmake)
endif()

if(GRIDWARP_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  Python_add_library(_C MODULE WITH_SOABI csrc/python/module.cpp csrc/python/eager.cpp)
  target_include_directories(_C SYSTEM PRIVATE ${PYBIND11_INCLUDE} ${torch_includes})
  target_compile_definitions(_C PRIVATE GRIDWARP_TORCH_VERSION="${TORCH_VERSION}")
  target_link_libraries(_C PRIVATE gridwarp ${torch_libraries}
                        ${TORCH_ROOT}/lib/libtorch_python.so)
  # torch's own libraries are loaded by the time that the module is.
  set_target_properties(_C PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS gridwarp _C DESTINATION .)
  file(GENERATE OUTPUT torch_version.txt CONTENT "${TORCH_VERSION}\n")
  install(FILES ${CMAKE_BINARY_DIR}/torch_version.txt DESTINATION .)
else()
  set_property(TARGET gridwarp PROPERTY INSTALL_RPATH ${TORCH_ROOT}/lib)
  target_compile_features(gridwarp INTERFACE cxx_std_20)
  target_include_directories(gridwarp INTERFACE $<INSTALL_INTERFACE:include>)
  # A program that only loads TorchScript names no symbol of ours, and must keep us all the same.
  target_link_options(gridwarp INTERFACE LINKER:--no-as-needed)
  target_link_libraries(gridwarp INTERFACE ${TORCH_ROOT}/lib/libtorch.so ${torch_libraries})
  install(TARGETS gridwarp EXPORT gridwarp LIBRARY DESTINATION lib)
  install(DIRECTORY csrc/include/ DESTINATION include)
  install(EXPORT gridwarp NAMESPACE gridwarp:: FILE gridwarpTargets.cmake
          DESTINATION lib/cmake/gridwarp)
  # An export refuses torch's include folders if they lie in the source tree, as a .venv's do.
  file(CONFIGURE OUTPUT gridwarpConfig.cmake @ONLY CONTENT [[
include("${CMAKE_CURRENT_LIST_DIR}/gridwarpTargets.cmake")
set_property(TARGET gridwarp::gridwarp APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "@torch_includes@")
]])
  install(FILES ${CMAKE_BINARY_DIR}/gridwarpConfig.cmake DESTINATION lib/cmake/gridwarp)
endif()
