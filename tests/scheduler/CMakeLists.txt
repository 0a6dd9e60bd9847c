add_library(tw_simulation STATIC simulation.c)
target_link_libraries(tw_simulation PUBLIC tw_scheduler m)
tw_unit_test(shares tw_simulation)
tw_unit_test(fleet tw_simulation)
