# The loader gives an auditing library a namespace of its own, where no sanitizer's runtime can be.
add_library(keep_ptx MODULE keep_ptx.c prefer_ours.c sanitizer_room.c)
target_compile_options(keep_ptx PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(keep_ptx PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,defs)
target_link_libraries(keep_ptx PRIVATE gcc)
set_target_properties(keep_ptx PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/telewarp)

include(kernels.cmake)

add_library(tw_libs_base STATIC base/code.c base/driver.c)
target_link_libraries(tw_libs_base PUBLIC cuda m Threads::Threads)

# tw_stand_in(NAME MAJOR SOURCE...) makes libNAME.so.MAJOR, as the target NAME.MAJOR. As in NVIDIA's libraries,
# the symbols' version is the soname, except in NVML, where they have none.
function(tw_stand_in name major)
  set(target ${name}.${major})
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE tw_libs_base)
  # It is never unloaded, since it keeps the kernels that it has loaded.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic,-z,nodelete,--as-needed)
  if(NOT name STREQUAL nvidia-ml)
    target_link_options(${target} PRIVATE LINKER:--default-symver)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.${major} BUILD_RPATH_USE_ORIGIN ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/telewarp)
endfunction()

add_subdirectory(blas)
add_subdirectory(fft)
add_subdirectory(nvml)
