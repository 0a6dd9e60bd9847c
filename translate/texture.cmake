target_sources(tw_translate PRIVATE front/texture.c)
