add_library(tw_scheduler STATIC arbiter.c placement.c)
