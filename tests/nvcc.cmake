# CUDA programs for tests, built by nvcc as a user would build them.
find_program(TELEWARP_NVCC nvcc REQUIRED HINTS ${CMAKE_CURRENT_LIST_DIR}/../.deps/cuda/bin)
set(TELEWARP_PREBUILT "" CACHE PATH "Another build folder, whose CUDA programs this one uses instead of building them")
if(TELEWARP_PREBUILT)
  set(TW_CUDA_DIR ${TELEWARP_PREBUILT}/tests/cuda)
else()
  set(TW_CUDA_DIR ${PROJECT_BINARY_DIR}/tests/cuda)
  file(MAKE_DIRECTORY ${TW_CUDA_DIR})
endif()

# tw_nvcc(NAME ARGUMENT...) makes the target cuda_NAME, which runs nvcc to write ${TW_CUDA_DIR}/NAME.
# Arguments that end in .cu are sources in the current folder. They may include the .cuh files of that folder
# and of tests/e2e.
function(tw_nvcc name)
  if(TELEWARP_PREBUILT)
    return()
  endif()
  set(sources ${ARGN})
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  file(GLOB headers *.cuh ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/e2e/*.cuh)
  add_custom_command(OUTPUT ${TW_CUDA_DIR}/${name}
    COMMAND ${TELEWARP_NVCC} ${ARGN} -I${CMAKE_CURRENT_FUNCTION_LIST_DIR}/e2e --Werror all-warnings
            -o ${TW_CUDA_DIR}/${name}
    DEPENDS ${sources} ${headers} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMENT "nvcc ${name}" VERBATIM)
  add_custom_target(cuda_${name} ALL DEPENDS ${TW_CUDA_DIR}/${name})
endfunction()

# Registers a test that only says why it cannot run, so that ctest counts it as skipped.
function(tw_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped: ")
endfunction()
