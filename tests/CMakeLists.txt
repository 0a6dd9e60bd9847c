pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Builds NAME.c of the current folder as a cmocka test, linked with the libraries that follow.
function(tw_unit_test name)
  add_executable(test_${name} ${name}.c)
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

add_subdirectory(translate)
add_subdirectory(device)
add_subdirectory(host)
