# The C++ library: the operators, built for one torch, with what find_package(gridwarp) needs.

# torch's folders are used directly: find_package(Torch) would want the whole CUDA toolkit.
if(NOT TORCH_ROOT)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import torch; print(torch.__path__[0])"
    OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
set(suffix ${CMAKE_SHARED_LIBRARY_SUFFIX})
# conda's package only links to the libraries, and the headers lie beside the real ones.
file(REAL_PATH ${TORCH_ROOT}/lib/libc10${suffix} real_library)
cmake_path(SET headers NORMALIZE ${real_library}/../../include)
set(torch_includes ${headers} ${headers}/torch/csrc/api/include)
set(torch_libraries ${TORCH_ROOT}/lib/libtorch_cpu${suffix} ${TORCH_ROOT}/lib/libc10${suffix})

file(GLOB_RECURSE ops_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_library(gridwarp SHARED ${ops_sources})
# Parsing torch's headers takes longer than compiling any of these files, so it is done once.
set_target_properties(gridwarp PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      INSTALL_RPATH ${TORCH_ROOT}/lib)
target_include_directories(gridwarp PRIVATE csrc/include INTERFACE $<INSTALL_INTERFACE:include>)
target_include_directories(gridwarp SYSTEM PRIVATE ${torch_includes})
target_compile_features(gridwarp INTERFACE cxx_std_20)
target_link_libraries(gridwarp PRIVATE ${torch_libraries}
                      INTERFACE ${TORCH_ROOT}/lib/libtorch${suffix} ${torch_libraries})
# A program that only loads TorchScript names no symbol of ours, and must keep us all the same.
target_link_options(gridwarp INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--no-as-needed>)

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
