pkg_check_modules(CLI_LIBS REQUIRED IMPORTED_TARGET SPIRV-Tools)
# Static, because the client's tarball must run where little is installed.
find_library(JANSSON_ARCHIVE libjansson.a REQUIRED)
# SPIRV-Tools is a static C++ library.
target_link_libraries(PkgConfig::CLI_LIBS INTERFACE stdc++ m)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(telewarp ${sources})
target_link_libraries(telewarp PRIVATE tw_proto tw_translate tw_unpack ${JANSSON_ARCHIVE} PkgConfig::CLI_LIBS)
# It finds these by their place beside it.
add_dependencies(telewarp telewarpd cuda keep_ptx)
