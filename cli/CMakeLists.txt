pkg_check_modules(CLI_LIBS REQUIRED IMPORTED_TARGET jansson SPIRV-Tools)
# SPIRV-Tools is a static C++ library.
target_link_libraries(PkgConfig::CLI_LIBS INTERFACE stdc++ m)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(telewarp ${sources})
target_link_libraries(telewarp PRIVATE tw_proto tw_translate tw_unpack PkgConfig::CLI_LIBS)
# It finds these by their place beside it.
add_dependencies(telewarp telewarpd cuda keep_ptx)

install(TARGETS telewarp telewarpd RUNTIME DESTINATION bin)
install(TARGETS cuda keep_ptx LIBRARY DESTINATION lib/telewarp)
