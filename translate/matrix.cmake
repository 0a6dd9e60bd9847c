target_sources(tw_translate PRIVATE front/matrix.c front/video.c)
