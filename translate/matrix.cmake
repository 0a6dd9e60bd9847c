target_sources(tw_translate PRIVATE front/fragment.c front/matrix.c front/product.c front/video.c
  print/spirv_matrix.c)
