# For the relays, which are programs of their own. Nothing else links OpenSSL.
pkg_check_modules(TLS REQUIRED IMPORTED_TARGET libssl>=3 libcrypto)

add_library(tw_net STATIC channel.c cut.c duplex.c flags.c landing.c mirror.c region.c relay.c strand.c tls.c)
target_link_libraries(tw_net PUBLIC tw_proto PkgConfig::TLS Threads::Threads)
