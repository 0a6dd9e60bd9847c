# Tests of the stand-ins for NVIDIA's libraries. They use NumPy from the Python of tests/clients.
cmake_path(SET packages NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../.deps/libs)
set(state ${PROJECT_BINARY_DIR}/tests/state)

# library_test(NAME ON WAY... [NEEDS PATH] [ONLY CASE] [WITH VARIABLE=VALUE...]) runs NAME.py in each way, which
# is a back end or `remote`.
function(library_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "NEEDS;ONLY" "ON;WITH")
  foreach(way IN LISTS test_ON)
    set(launcher ${PROJECT_BINARY_DIR}/bin/telewarp run --backend ${way} --)
    if(way STREQUAL remote)
      set(launcher ${PROJECT_SOURCE_DIR}/tests/net/over-tls ${PROJECT_BINARY_DIR} vulkan)
    endif()
    if(NOT EXISTS ${TELEWARP_CLIENTS_PYTHON} OR (test_NEEDS AND NOT EXISTS ${test_NEEDS}))
      tw_skipped_test(libs.${name}.${way} "its Python packages are missing: tests/run installs them")
      continue()
    endif()
    add_test(NAME libs.${name}.${way}
             COMMAND ${launcher} ${TW_PROGRAM_PREFIX} env ASAN_OPTIONS=detect_leaks=0 OPENBLAS_NUM_THREADS=1 ${test_WITH}
                     ${TELEWARP_CLIENTS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py ${test_ONLY})
    set_tests_properties(libs.${name}.${way} PROPERTIES
      ENVIRONMENT "TELEWARP_VALIDATE=1;XDG_CACHE_HOME=${state};XDG_STATE_HOME=${state}" LABELS libs TIMEOUT 300)
  endforeach()
endfunction()

library_test(blas ON vulkan opencl)
library_test(lt ON vulkan opencl)
library_test(fft ON vulkan opencl)
library_test(nvml ON vulkan NEEDS ${packages}/pynvml.py WITH PYTHONPATH=${packages} TELEWARP_MEMORY=1G)

# Their time goes to code that the sanitizers do not see.
if(NOT TELEWARP_SANITIZE)
  library_test(blas ON remote ONLY Order)
  library_test(fft ON remote ONLY Layouts.test_strides_and_extents)
  library_test(loading ON vulkan WITH CC=${CMAKE_C_COMPILER})
  library_test(with_cupy ON vulkan WITH CUPY_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cupy)
  # Lavapipe takes several times as long to compile its kernels.
  library_test(curand ON opencl NEEDS ${packages}/nvidia/cu13/lib WITH CURAND=${packages}/nvidia/cu13/lib/libcurand.so.10)
  add_test(NAME libs.abi COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/abi.py ${PROJECT_BINARY_DIR}
                                 ${CMAKE_C_COMPILER} ${toolkit} ${packages}/nvidia/cu13)
  set_tests_properties(libs.abi PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/host)
endif()

# With no path to the libraries, so that the same program runs on NVIDIA's.
function(library_benchmark name)
  add_executable(bench_${name} bench_${name}.c)
  target_link_libraries(bench_${name} PRIVATE ${ARGN} cuda m)
  set_target_properties(bench_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests SKIP_BUILD_RPATH ON)
endfunction()

library_benchmark(fft cufft.12)
library_benchmark(gemm cublas.13)
