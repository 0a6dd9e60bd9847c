# Tests of the stand-ins for NVIDIA's libraries. They use NumPy from the Python of tests/clients.
function(library_test name)
  if(NOT EXISTS ${TELEWARP_CLIENTS_PYTHON})
    tw_skipped_test(libs.${name} "${TELEWARP_CLIENTS_PYTHON} is missing: tests/run installs it")
    return()
  endif()
  tw_program_test(libs.${name} env ASAN_OPTIONS=detect_leaks=0 OPENBLAS_NUM_THREADS=1 ${ARGN}
                  ${TELEWARP_CLIENTS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
endfunction()

library_test(blas)

# With no path to the libraries, so that the same program runs on NVIDIA's.
function(library_benchmark name)
  add_executable(bench_${name} bench_${name}.c)
  target_link_libraries(bench_${name} PRIVATE ${ARGN} cuda m)
  set_target_properties(bench_${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests SKIP_BUILD_RPATH ON)
endfunction()

library_benchmark(gemm cublas.13)
