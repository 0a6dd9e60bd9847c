pkg_check_modules(DECOMPRESSORS REQUIRED IMPORTED_TARGET GLOBAL libzstd liblz4)

add_library(tw_unpack STATIC unpack.c)
target_link_libraries(tw_unpack PUBLIC tw_common PRIVATE PkgConfig::DECOMPRESSORS)
