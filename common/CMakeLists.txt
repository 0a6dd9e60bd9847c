add_library(tw_common STATIC arena.c elf_file.c error.c fatbin.c file.c log.c map.c options.c setting.c text.c uuid.c)
