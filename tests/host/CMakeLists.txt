include(fuzz.cmake)
tw_fuzzer(fatbin tw_unpack tw_common)
tw_fuzzer(messages tw_proto)

tw_unit_test(catalog tw_server)
tw_unit_test(fatbin tw_unpack PkgConfig::DECOMPRESSORS)
target_sources(test_fatbin PRIVATE fuzz_fatbin.c)
tw_unit_test(heap tw_heap)
tw_unit_test(interrupts tw_server)
set(sysfs ${CMAKE_CURRENT_BINARY_DIR}/sysfs)
set(interrupts 30 31 32)
set(counts 7,0,0,1 0,0,900,80 5000,0,0,0)
foreach(interrupt count IN ZIP_LISTS interrupts counts)
  file(WRITE ${sysfs}/kernel/irq/${interrupt}/per_cpu_count "${count}\n")
endforeach()
file(MAKE_DIRECTORY ${sysfs}/bus/pci/devices/0000:3b:00.0/msi_irqs/30 ${sysfs}/bus/pci/devices/0000:3b:00.0/msi_irqs/31)
target_compile_definitions(test_interrupts PRIVATE SYSFS="${sysfs}")
tw_unit_test(ring tw_proto Threads::Threads)
set_tests_properties(ring PROPERTIES TIMEOUT 300)

# Has no run path, so that it finds whichever driver the environment gives it.
function(host_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests SKIP_BUILD_RPATH ON)
  target_include_directories(${name} SYSTEM PRIVATE ${toolkit}/include)
  target_link_libraries(${name} PRIVATE cuda tw_proto PkgConfig::CMOCKA Threads::Threads)
endfunction()
file(GLOB api_sources CONFIGURE_DEPENDS api*.c)
host_program(test_api ${api_sources})
host_program(test_bad_client bad_client.c)
host_program(puppet puppet.c)
tw_program_test(host.api $<TARGET_FILE:test_api> ${CMAKE_CURRENT_SOURCE_DIR}/kernels.ptx)
# Two devices, and kernels that cannot reach host memory, as on an OpenCL GPU.
foreach(group devices host_memory lifetimes)
  add_test(NAME host.api.${group}.apart COMMAND ${PROJECT_BINARY_DIR}/bin/telewarp run --backend opencl --
           ${TW_PROGRAM_PREFIX} $<TARGET_FILE:test_api> ${CMAKE_CURRENT_SOURCE_DIR}/kernels.ptx ${group})
  get_test_property(host.api.opencl ENVIRONMENT usual)
  set_tests_properties(host.api.${group}.apart PROPERTIES
    ENVIRONMENT "${usual};POCL_DEVICES=pthread pthread;TELEWARP_WITHOUT=host-import" TIMEOUT 300)
endforeach()
tw_program_test(host.bad_client $<TARGET_FILE:test_bad_client>)


find_program(PYTHON python3 REQUIRED)
set(abi_test ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/abi.py ${PROJECT_BINARY_DIR} ${toolkit} ${CMAKE_C_COMPILER})
add_test(NAME host.abi COMMAND ${abi_test} Abi)
add_test(NAME host.abi.stub COMMAND ${abi_test} Stub)
# unittest prints this only when nothing failed.
set(partly_skipped SKIP_REGULAR_EXPRESSION "OK .skipped=")
set_tests_properties(host.abi.stub PROPERTIES ${partly_skipped})

# commands_test(NAME CLASS VARIABLE=VALUE...)
function(commands_test name class)
  add_test(NAME ${name} COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/commands.py ${PROJECT_BINARY_DIR}
                                ${TW_CUDA_DIR} ${class})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/state;${ARGN}" TIMEOUT 600 ${partly_skipped})
endfunction()
commands_test(host.daemon.vulkan Daemon TELEWARP_BACKEND=vulkan)
commands_test(host.daemon.opencl Daemon TELEWARP_BACKEND=opencl)
commands_test(host.run Run)
commands_test(host.reports Reports)
