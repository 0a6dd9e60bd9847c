add_library(tw_common STATIC arena.c error.c log.c map.c text.c)
