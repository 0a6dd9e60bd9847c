tw_unit_test(address tw_proto)
tw_unit_test(duplex tw_net)
tw_unit_test(cut tw_net)
tw_unit_test(flags tw_net)

tw_unit_test(requests tw_far tw_server)
target_sources(test_requests PRIVATE fuzz_requests.c hollow.c)
# Without the back ends, nothing asks for the C++ library before the linker has passed it.
target_link_options(test_requests PRIVATE LINKER:--no-as-needed)
tw_fuzzer(requests tw_far tw_net tw_server tw_device tw_proto)
target_sources(fuzz_requests PRIVATE hollow.c)

host_program(test_mirror mirror.c)
host_program(test_polling polling.c)
host_program(traveller traveller.c)
add_dependencies(traveller telewarp)

add_test(NAME net.mirror COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/over-tls ${PROJECT_BINARY_DIR} vulkan
                                 ${TW_PROGRAM_PREFIX} $<TARGET_FILE:test_mirror>)
set(network_tests net.mirror)
foreach(backend vulkan opencl)
  add_test(NAME net.polling.${backend} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/over-tls ${PROJECT_BINARY_DIR} ${backend}
                                               ${TW_PROGRAM_PREFIX} $<TARGET_FILE:test_polling>)
  list(APPEND network_tests net.polling.${backend})
endforeach()
foreach(class Keys Use Trouble Strangers)
  string(TOLOWER net.${class} name)
  add_test(NAME ${name} COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/network.py ${PROJECT_BINARY_DIR} ${class})
  list(APPEND network_tests ${name})
endforeach()
set_tests_properties(${network_tests} PROPERTIES
  ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/state LABELS net SKIP_RETURN_CODE 77 TIMEOUT 600)
