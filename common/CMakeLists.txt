file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tw_common STATIC ${sources})
