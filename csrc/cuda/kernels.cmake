# Adds the CUDA back end to the gridwarp target.

# TORCH_CUDA_ARCH_LIST reads like "8.0;8.6 9.0+PTX". Without it, build for the visible GPUs, or
# for Ampere and Hopper with PTX for whatever is newer.
string(REGEX REPLACE "[ ,]+" ";" requested "$ENV{TORCH_CUDA_ARCH_LIST}")
if(NOT requested)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE visible ERROR_QUIET RESULT_VARIABLE status)
  if(status EQUAL 0)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]+" requested "${visible}")
  endif()
endif()
if(NOT requested)
  set(requested 8.0 9.0+PTX)
endif()
list(REMOVE_DUPLICATES requested)
set(CMAKE_CUDA_ARCHITECTURES "")
foreach(entry IN LISTS requested)
  if(NOT entry MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
    message(FATAL_ERROR "TORCH_CUDA_ARCH_LIST takes entries like 8.6 or 9.0+PTX, but has '${entry}'")
  elseif(CMAKE_MATCH_3)
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
  else()
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real)
  endif()
endforeach()

set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_FLAGS_RELEASE "-O2 -DNDEBUG")

file(GLOB cuda_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cu)
add_library(gridwarp_cuda OBJECT ${cuda_sources})
set_target_properties(gridwarp_cuda PROPERTIES CUDA_VISIBILITY_PRESET hidden)
# For -fmad, see Note [One rounding everywhere].
target_compile_options(gridwarp_cuda PRIVATE -fmad=false)

option(GRIDWARP_KEEP_PTX "Keep each kernel file's PTX in the build's ptx folder, for the tests" OFF)
if(GRIDWARP_KEEP_PTX)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/ptx)
  target_compile_options(gridwarp_cuda PRIVATE --keep --keep-dir=${CMAKE_BINARY_DIR}/ptx)
endif()

add_compile_definitions(GRIDWARP_WITH_CUDA)
set_source_files_properties(csrc/python/module.cpp PROPERTIES COMPILE_DEFINITIONS
  "GRIDWARP_CUDA_VERSION=\"${CMAKE_CUDA_COMPILER_VERSION}\"")
target_include_directories(gridwarp SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(gridwarp PRIVATE gridwarp_cuda ${TORCH_ROOT}/lib/libc10_cuda.so)
