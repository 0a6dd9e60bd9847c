pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)

# A library, so that its parts can be tested.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(tw_server STATIC ${sources})
target_link_libraries(tw_server PUBLIC tw_device tw_gate tw_proto tw_scheduler tw_unpack
                                       PkgConfig::INIH PkgConfig::SECCOMP PkgConfig::SYSTEMD PkgConfig::UV)

add_executable(telewarpd main.c)
target_link_libraries(telewarpd PRIVATE tw_server)
