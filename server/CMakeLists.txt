pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)

# On their own, so that they can be tested.
add_library(tw_server STATIC catalog.c move.c objects.c recording.c session.c)
target_link_libraries(tw_server PUBLIC tw_device tw_proto tw_unpack)

add_executable(telewarpd main.c pool.c supervisor.c worker.c)
target_link_libraries(telewarpd PRIVATE tw_server PkgConfig::UV)
