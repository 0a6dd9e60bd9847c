target_sources(tw_translate PRIVATE
  front/cube.c front/heap.c front/sample.c front/surface.c front/texel.c front/texture.c)
