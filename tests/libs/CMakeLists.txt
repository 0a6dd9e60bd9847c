# Tests of the stand-ins for NVIDIA's libraries. They use NumPy from the Python of tests/clients.
cmake_path(SET packages NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../.deps/libs)

# library_test(NAME [NEEDS PATH] VARIABLE=VALUE...) runs NAME.py on each back end.
function(library_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" NEEDS "")
  foreach(needed ${TELEWARP_CLIENTS_PYTHON} ${test_NEEDS})
    if(NOT EXISTS ${needed})
      tw_skipped_test(libs.${name} "${needed} is missing: tests/run installs it")
      return()
    endif()
  endforeach()
  tw_program_test(libs.${name} env ASAN_OPTIONS=detect_leaks=0 OPENBLAS_NUM_THREADS=1 ${test_UNPARSED_ARGUMENTS}
                  ${TELEWARP_CLIENTS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
endfunction()

library_test(blas)
library_test(lt)
library_test(fft)
library_test(loading CC=${CMAKE_C_COMPILER})
library_test(nvml NEEDS ${packages}/pynvml.py PYTHONPATH=${packages} TELEWARP_MEMORY=1G)

# Their time goes to code that the sanitizers do not see.
if(NOT TELEWARP_SANITIZE)
  library_test(with_cupy CUPY_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cupy)
  library_test(curand NEEDS ${packages}/nvidia/cu13/lib CURAND=${packages}/nvidia/cu13/lib/libcurand.so.10)
  cmake_path(SET toolkit NORMALIZE ${TELEWARP_NVCC}/../..)
  add_test(NAME libs.abi COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/abi.py ${PROJECT_BINARY_DIR}
                                 ${CMAKE_C_COMPILER} ${toolkit} ${packages}/nvidia/cu13)
endif()

# A sample over TLS.
if(EXISTS ${TELEWARP_CLIENTS_PYTHON} AND NOT TELEWARP_SANITIZE)
  foreach(test blas.py:Order fft.py:Layouts.test_strides_and_extents)
    string(REPLACE : ";" test ${test})
    list(GET test 0 name)
    cmake_path(REMOVE_EXTENSION name)
    add_test(NAME libs.${name}.remote COMMAND ../net/over-tls ${PROJECT_BINARY_DIR} vulkan ${TELEWARP_CLIENTS_PYTHON} -B ${test}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endforeach()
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
