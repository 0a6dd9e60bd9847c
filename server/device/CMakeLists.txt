pkg_check_modules(DEVICE_LIBS REQUIRED IMPORTED_TARGET GLOBAL vulkan OpenCL SPIRV-Tools libxxhash)

add_library(tw_format STATIC format.c)
target_link_libraries(tw_format PUBLIC tw_common)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c opencl/*.c vulkan/*.c)
list(REMOVE_ITEM sources format.c)
add_library(tw_device STATIC ${sources})
# SPIRV-Tools is a static C++ library.
target_link_libraries(tw_device PUBLIC tw_translate tw_common PRIVATE tw_format tw_proto PkgConfig::DEVICE_LIBS stdc++ m)
include(vkfft.cmake)
# The build id is part of every cache key.
target_link_options(tw_device INTERFACE LINKER:--build-id)
