# Adds the CPU back end to `target`, with its kernels compiled once for each instruction set named.
function(gridwarp_add_cpu_kernels target)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  # These have no vector code.
  set(once ${folder}/backend.cpp ${folder}/plan/probe.cpp)
  file(GLOB_RECURSE per_set CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(REMOVE_ITEM per_set ${once})

  # See Note [One rounding everywhere].
  set(common -ffp-contract=off -fno-math-errno)
  set(flags_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2)
  add_library(${target}_baseline OBJECT ${once} ${folder}/../core/dispatch.cpp)
  target_compile_options(${target}_baseline PRIVATE ${common})
  target_link_libraries(${target} PRIVATE ${target}_baseline)

  foreach(name IN LISTS ARGN)
    if(name STREQUAL portable OR CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
      add_library(${target}_${name} OBJECT ${per_set})
      target_compile_definitions(${target}_${name} PRIVATE GRIDWARP_TARGET=${name})
      target_compile_options(${target}_${name} PRIVATE ${common} ${flags_${name}})
      target_link_libraries(${target} PRIVATE ${target}_${name})
      string(TOUPPER ${name} upper_name)
      target_compile_definitions(${target}_baseline PRIVATE GRIDWARP_WITH_${upper_name})
    endif()
  endforeach()
endfunction()
