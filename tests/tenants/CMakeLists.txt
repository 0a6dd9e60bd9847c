tw_unit_test(config tw_server)
target_sources(test_config PRIVATE fuzz_config.c)
target_compile_definitions(test_config PRIVATE EXAMPLE="${CMAKE_CURRENT_SOURCE_DIR}/example.ini")
tw_fuzzer(config tw_server)
tw_unit_test(sandbox tw_server)

host_program(lodger lodger.c)

foreach(class Limits Turns Isolation Moves Operators)
  string(TOLOWER tenants.${class} name)
  add_test(NAME ${name} COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/sharing.py ${PROJECT_BINARY_DIR} ${class})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_REGULAR_EXPRESSION "OK .skipped=")
endforeach()
add_test(NAME tenants.chaos
         COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/chaos.py --build ${PROJECT_BINARY_DIR} --clients 12 --seconds 3)
set_tests_properties(sandbox tenants.chaos PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
