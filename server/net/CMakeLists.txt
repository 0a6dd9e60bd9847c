pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)

# The supervisor's side.
add_library(tw_gate STATIC gate.c)
target_link_libraries(tw_gate PUBLIC tw_proto PkgConfig::UV)
