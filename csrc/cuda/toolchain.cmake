# Checks that the CUDA kernels can be built, and sets cuda_targets to nvcc's options. It needs only
# CMAKE_CUDA_COMPILER, so it also runs as a script.
cmake_policy(VERSION 3.25)

function(refuse cause remedy)
  # The leading space keeps CMake from wrapping the line.
  message(FATAL_ERROR " gridwarp cannot build its CUDA kernels, because ${cause}: ${remedy}, "
                      "or set GRIDWARP_CUDA=OFF to build for the CPU alone.")
endfunction()

# Sets `output` to what nvcc prints, and refuses with its first error.
function(run_nvcc)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} ${ARGN} OUTPUT_VARIABLE output
                  ERROR_VARIABLE errors RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    string(REGEX MATCH "[^\n]*(error|fatal)[^\n]*|$" reason "${errors}")
    refuse("${CMAKE_CUDA_COMPILER} fails with '${reason}'"
           "install a whole CUDA toolkit that supports your C++ compiler")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

if(CMAKE_VERSION VERSION_LESS 3.25.2)
  refuse("CMake ${CMAKE_VERSION} cannot compile CUDA as C++20" "use CMake 3.25.2 or newer")
endif()

run_nvcc(--version)
string(REGEX MATCH "release ([0-9.]+)" _ "${output}")
set(nvcc_version ${CMAKE_MATCH_1})
# C++20 came with 12.0, and atomicAdd on four floats with 12.1.
if(nvcc_version VERSION_LESS 12.1)
  refuse("nvcc ${nvcc_version} is too old" "use nvcc 12.1 or newer")
endif()

# As "7.5;8.0;8.6" and so on, in ascending order.
run_nvcc(--list-gpu-arch)
string(REGEX MATCHALL "[0-9]+" supported "${output}")
list(TRANSFORM supported REPLACE "([0-9])$" ".\\1")
list(SORT supported COMPARE NATURAL)
# Code for X.0 runs on every X.Y, and a driver can compile PTX for any later GPU. 11.0 is only in
# Jetson boards, which see their GPU when they build.
set(defaults ${supported})
list(FILTER defaults INCLUDE REGEX "^(7\\.5|([89]|[1-9][0-9])\\.0)$")
list(REMOVE_ITEM defaults 11.0)
list(POP_BACK defaults highest)
list(APPEND defaults ${highest}+PTX)

# TORCH_CUDA_ARCH_LIST reads like "8.0;8.6 9.0+PTX". Without it, build for the visible GPUs, and
# without those for the T4 and all that followed.
string(REGEX REPLACE "[ ,]+" ";" requested "$ENV{TORCH_CUDA_ARCH_LIST}")
set(origin "TORCH_CUDA_ARCH_LIST asks for")
if(NOT requested)
  set(origin "a visible GPU has")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE output ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]\n" visible "${output}")
  list(TRANSFORM visible STRIP)
  foreach(gpu IN LISTS visible)
    if(gpu VERSION_GREATER highest AND NOT gpu IN_LIST supported)
      set(gpu ${highest}+PTX)
    endif()
    list(APPEND requested ${gpu})
  endforeach()
endif()
if(NOT requested)
  set(requested ${defaults})
endif()

set(cuda_targets "")
list(REMOVE_DUPLICATES requested)
foreach(entry IN LISTS requested)
  if(NOT entry MATCHES "^([0-9]+\\.[0-9])([af]?)(\\+PTX)?$")
    refuse("TORCH_CUDA_ARCH_LIST has '${entry}'" "use entries like 8.6 or 9.0+PTX")
  elseif(CMAKE_MATCH_1 VERSION_LESS 7.0)
    # For __grid_constant__.
    refuse("${origin} compute capability ${CMAKE_MATCH_1}, and they need 7.0"
           "name only newer GPUs in TORCH_CUDA_ARCH_LIST")
  elseif(NOT CMAKE_MATCH_1 IN_LIST supported)
    refuse("${origin} compute capability ${CMAKE_MATCH_1}, which nvcc ${nvcc_version} lacks"
           "use an nvcc that has it, name only other GPUs in TORCH_CUDA_ARCH_LIST")
  endif()
  string(REPLACE "." "" number "${CMAKE_MATCH_1}${CMAKE_MATCH_2}")
  # Making PTX is most of the build, and the source has nothing that is newer than 9.0.
  set(ptx compute_${number})
  if(CMAKE_MATCH_1 VERSION_GREATER 9.0 AND NOT CMAKE_MATCH_2)
    set(ptx compute_90)
  endif()
  list(APPEND cuda_targets arch=${ptx},code=sm_${number})
  if(CMAKE_MATCH_3)
    list(APPEND cuda_targets arch=${ptx},code=${ptx})
  endif()
endforeach()

# This fails if nvcc does not take the C++ compiler, or if headers are missing.
run_nvcc(-std=c++20 -arch=compute_80 -x cu -ptx /dev/null -o /dev/null)
message(STATUS "CUDA architectures: ${cuda_targets}")
list(TRANSFORM cuda_targets PREPEND -gencode=)
