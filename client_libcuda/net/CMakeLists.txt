add_library(tw_near STATIC near.c reach.c)
target_link_libraries(tw_near PUBLIC tw_net)

add_executable(telewarp-relay main.c)
target_link_libraries(telewarp-relay PRIVATE tw_near)
set_target_properties(telewarp-relay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/telewarp)
add_dependencies(cuda telewarp-relay)
