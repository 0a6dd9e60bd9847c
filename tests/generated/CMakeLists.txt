add_executable(generated builder.c control.c generate.c main.c memory.c print.c reference.c together.c)
set_target_properties(generated PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(generated PRIVATE tw_test_gpu)

tw_program_test(generated $<TARGET_FILE:generated> --count 6)
tw_program_test(generated.wild $<TARGET_FILE:generated> --wild --count 6)
# With loop-results, lavapipe 25 crashes on the first of these, and gets the second wrong.
foreach(seed 3168 4060)
  tw_program_test(generated.seed_${seed} $<TARGET_FILE:generated> --wild --first ${seed})
endforeach()
