tw_stand_in(nvidia-ml 1 nvml.c refusals.c)

# In a folder of its own, which only `telewarp run` puts on the PATH.
add_executable(nvidia-smi smi.c)
target_link_libraries(nvidia-smi PRIVATE nvidia-ml.1 tw_libs_base)
set_target_properties(nvidia-smi PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/telewarp/bin BUILD_RPATH_USE_ORIGIN ON)
