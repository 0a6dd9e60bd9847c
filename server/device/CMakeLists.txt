pkg_check_modules(DEVICE_LIBS REQUIRED IMPORTED_TARGET GLOBAL vulkan OpenCL SPIRV-Tools libxxhash)

add_library(tw_format STATIC format.c)
target_link_libraries(tw_format PUBLIC tw_common)

add_library(tw_device STATIC
  backend.c cache.c context.c launch.c memory.c mover.c output.c pipeline.c pool.c probe.c program.c
  queue.c selftest.c selftest_matrices.c transfer.c virtual.c
  opencl/commands.c opencl/describe.c opencl/device.c opencl/pipeline.c
  vulkan/commands.c vulkan/describe.c vulkan/device.c vulkan/facts.c vulkan/instance.c vulkan/memory.c
  vulkan/layout.c vulkan/matrices.c vulkan/pipeline.c)
# SPIRV-Tools is a static C++ library.
target_link_libraries(tw_device PUBLIC tw_translate tw_common PRIVATE tw_format PkgConfig::DEVICE_LIBS stdc++ m)
# The build id is part of every cache key.
target_link_options(tw_device INTERFACE LINKER:--build-id)
