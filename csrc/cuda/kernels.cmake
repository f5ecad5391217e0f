# Adds the CUDA back end to the gridwarp target.

include(${CMAKE_CURRENT_LIST_DIR}/toolchain.cmake)
set(CMAKE_CUDA_ARCHITECTURES OFF)  # it cannot say that several share their PTX
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")

file(GLOB cuda_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cu)
add_library(gridwarp_cuda OBJECT ${cuda_sources})
set_target_properties(gridwarp_cuda PROPERTIES CUDA_VISIBILITY_PRESET hidden)
# For -fmad, see Note [One rounding everywhere].
target_compile_options(gridwarp_cuda PRIVATE -fmad=false ${cuda_targets} -Xfatbin=-compress-all)

option(GRIDWARP_KEEP_PTX "Keep each kernel file's PTX in the build's ptx folder, for the tests" OFF)
if(GRIDWARP_KEEP_PTX)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/ptx)
  target_compile_options(gridwarp_cuda PRIVATE --keep --keep-dir=ptx)
endif()

# With its own copy of the runtime, the library needs no toolkit where it runs, and fits a torch
# that was built with another version of CUDA.
set_target_properties(gridwarp PROPERTIES CUDA_RUNTIME_LIBRARY Static)
# The target is older than the variable, and the Makefile generator refuses one without it.
set_target_properties(gridwarp PROPERTIES CUDA_ARCHITECTURES OFF)

set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/device.cu PROPERTIES COMPILE_DEFINITIONS
  "GRIDWARP_CUDA_VERSION=\"${CMAKE_CUDA_COMPILER_VERSION}\"")
target_link_libraries(gridwarp PRIVATE gridwarp_cuda)
