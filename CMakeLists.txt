cmake_minimum_required(VERSION 3.25)
file(STRINGS python/_gridwarp/__init__.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" version ${version_line})
project(gridwarp VERSION ${version} LANGUAGES CXX)

option(GRIDWARP_PYTHON "Build for the Python package, without torch, and not the C++ library" OFF)
option(GRIDWARP_CUDA "Build the CUDA kernels if nvcc is found" ON)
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
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi>")
# With stack clash protection, a stack that is too small faults instead of overwriting other memory.
# Apple's compilers lack the option.
if(NOT APPLE)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fstack-clash-protection>"
                      "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fstack-clash-protection>")
endif()
# g++ 12.2 rewrites some loops to index from address 0, mistakes that for a null pointer, and then
# deletes the calls of their function.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-delete-null-pointer-checks>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-delete-null-pointer-checks>")
include_directories(csrc)

include(csrc/cpu/kernels.cmake)
if(GRIDWARP_PYTHON)
  # The package holds the kernels and the source of the glue, which _loader/compiler.py builds.
  add_library(gridwarp SHARED)
  set_target_properties(gridwarp PROPERTIES OUTPUT_NAME gridwarp_kernels)
  target_link_options(gridwarp PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--no-undefined>)
  install(TARGETS gridwarp DESTINATION .)
  install(CODE [[file(REMOVE_RECURSE "${CMAKE_INSTALL_PREFIX}/csrc" "${CMAKE_INSTALL_PREFIX}/prebuilt")]])
  install(DIRECTORY csrc/core csrc/include csrc/ops csrc/python DESTINATION csrc
          PATTERN *.cmake EXCLUDE)
  install(FILES csrc/cpu/backend.h DESTINATION csrc/cpu)
  install(FILES csrc/cuda/backend.h DESTINATION csrc/cuda)
else()
  include(csrc/ops/library.cmake)
endif()
gridwarp_add_cpu_kernels(gridwarp portable avx2)

if(GRIDWARP_CUDA AND (GRIDWARP_PYTHON OR EXISTS ${TORCH_ROOT}/lib/libc10_cuda.so))
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin)
endif()
if(GRIDWARP_CUDA AND CMAKE_CUDA_COMPILER)
  include(csrc/cuda/kernels.cmake)
else()
  target_sources(gridwarp PRIVATE csrc/cuda/absent.cpp)
  if(NOT GRIDWARP_CUDA)
    set(why_absent "GRIDWARP_CUDA=OFF was set")
  elseif(DEFINED CMAKE_CUDA_COMPILER)
    set(why_absent "nvcc was not found")
  else()
    set(why_absent "its LibTorch had no CUDA")
  endif()
  set_source_files_properties(csrc/cuda/absent.cpp PROPERTIES COMPILE_DEFINITIONS
                              "GRIDWARP_WHY_ABSENT=\"${why_absent}\"")
endif()
