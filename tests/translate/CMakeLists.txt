add_library(tw_interpreter STATIC interpreter.c)
target_link_libraries(tw_interpreter PUBLIC tw_translate PkgConfig::CMOCKA)

tw_unit_test(control_flow tw_interpreter)
tw_unit_test(ranges tw_interpreter)
tw_unit_test(repeats tw_interpreter)
tw_unit_test(soft_float tw_interpreter)
target_compile_options(test_soft_float PRIVATE -frounding-math)
tw_unit_test(modules tw_translate)
tw_unit_test(lowering tw_translate)

include(../host/fuzz.cmake)
tw_fuzzer(ptx tw_translate)
