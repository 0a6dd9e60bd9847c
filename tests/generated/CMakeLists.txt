add_executable(generated builder.c control.c generate.c main.c memory.c print.c reference.c together.c)
set_target_properties(generated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(generated PRIVATE tw_test_gpu)

tw_program_test(generated $<TARGET_FILE:generated> --count 6)
tw_program_test(generated.wild $<TARGET_FILE:generated> --wild --count 6)
# Lavapipe 25 gets this one wrong if its variables are set to zero without need.
tw_program_test(generated.loop_exits $<TARGET_FILE:generated> --wild --first 4060)
