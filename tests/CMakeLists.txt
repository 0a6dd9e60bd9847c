pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
include(nvcc.cmake)
file(REAL_PATH ${TELEWARP_NVCC} toolkit)
cmake_path(SET toolkit NORMALIZE ${toolkit}/../..)

# A program that loads a sanitized libcuda.so.1 needs ASan's runtime loaded first.
if(TELEWARP_SANITIZE)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE asan_runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(TW_PROGRAM_PREFIX env LD_PRELOAD=${asan_runtime})
endif()

# Builds NAME.c of the current folder as a cmocka test, linked with the libraries that follow.
function(tw_unit_test name)
  add_executable(test_${name} ${name}.c)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# Registers the tests NAME.vulkan and NAME.opencl, which run the command that follows through `telewarp run`
# with validation on. Name a built program as $<TARGET_FILE:target>. Exit status 77 means skipped.
# In the sanitized build, the end-to-end programs and the API tests reach Vulkan over TLS.
function(tw_program_test name)
  foreach(backend vulkan opencl)
    set(launcher ${PROJECT_BINARY_DIR}/bin/telewarp run --backend ${backend} --)
    if(TELEWARP_SANITIZE AND backend STREQUAL vulkan AND name MATCHES "^(e2e\\.[^.]*|host\\.api)$")
      set(launcher ${PROJECT_SOURCE_DIR}/tests/net/over-tls ${PROJECT_BINARY_DIR} ${backend})
    endif()
    add_test(NAME ${name}.${backend} COMMAND ${launcher} ${TW_PROGRAM_PREFIX} ${ARGN})
    set_tests_properties(${name}.${backend} PROPERTIES
      ENVIRONMENT "TELEWARP_VALIDATE=1;XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/state;XDG_STATE_HOME=${PROJECT_BINARY_DIR}/tests/state"
      LABELS "program;${backend}" SKIP_RETURN_CODE 77 TIMEOUT 300)
  endforeach()
endfunction()

add_subdirectory(translate)
add_subdirectory(device)
add_subdirectory(host)
add_subdirectory(scheduler)
add_subdirectory(tenants)
add_subdirectory(conformance)
add_subdirectory(generated)
add_subdirectory(e2e)
add_subdirectory(clients)
add_subdirectory(libs)
add_subdirectory(apps)
add_subdirectory(bench)
add_subdirectory(net)
add_subdirectory(ship)

add_executable(example_saxpy ../examples/saxpy.c)
set_target_properties(example_saxpy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(example_saxpy PRIVATE cuda)
tw_program_test(example_saxpy $<TARGET_FILE:example_saxpy>)
