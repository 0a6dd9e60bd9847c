# What is installed, in two components, and the packages of them. The programs find their files from their own
# place, so the layout under the prefix is fixed. Nothing goes where the loader looks by itself.

# Installs the programs and shared libraries of a source folder and those below it, in the places that they have
# in the build folder.
function(install_built folder)
  set(component client)
  if(folder MATCHES "^server")
    set(component server)
  endif()
  get_directory_property(targets DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL EXECUTABLE)
      get_target_property(place ${target} RUNTIME_OUTPUT_DIRECTORY)
    elseif(type MATCHES "SHARED|MODULE")
      get_target_property(place ${target} LIBRARY_OUTPUT_DIRECTORY)
    else()
      continue()
    endif()
    cmake_path(RELATIVE_PATH place BASE_DIRECTORY ${PROJECT_BINARY_DIR})
    # Those that link libcuda.so.1.
    get_target_property(has_run_path ${target} BUILD_RPATH_USE_ORIGIN)
    if(has_run_path)
      file(RELATIVE_PATH way /${place} /lib/telewarp)
      set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${way}")
    endif()
    install(TARGETS ${target} DESTINATION ${place} COMPONENT ${component})
    add_dependencies(installables ${target})
  endforeach()
  get_directory_property(inner_folders DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} SUBDIRECTORIES)
  list(REMOVE_ITEM inner_folders ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(inner IN LISTS inner_folders)
    cmake_path(RELATIVE_PATH inner BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    install_built(${inner})
  endforeach()
endfunction()

find_program(HELP2MAN help2man REQUIRED)
add_custom_command(
  OUTPUT man/man8/telewarpd.8.gz
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manuals $<TARGET_FILE_DIR:telewarp> man
  DEPENDS manuals telewarp telewarpd
  VERBATIM)
set(plugin ${CMAKE_CURRENT_SOURCE_DIR}/kubernetes/plugin)
add_custom_command(
  OUTPUT kubelet.pb
  COMMAND ${PROTOC_C} --proto_path=${plugin} --descriptor_set_out=kubelet.pb kubelet.proto
  DEPENDS ${plugin}/kubelet.proto
  VERBATIM)
add_custom_target(installables ALL DEPENDS man/man8/telewarpd.8.gz kubelet.pb)
install_built(.)

set(made ${CMAKE_CURRENT_BINARY_DIR})
set(completions share/bash-completion/completions)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
install(DIRECTORY ${made}/man/man1 DESTINATION share/man)
install(FILES completion.bash DESTINATION ${completions} RENAME telewarp)
install(DIRECTORY ../docs/ DESTINATION share/doc/telewarp)
install(FILES ../LICENSE ../examples/saxpy.c DESTINATION share/doc/telewarp)
# The notices of the libraries that are linked statically.
foreach(package glslang-dev libjansson-dev libprotobuf-c-dev libvkfft-dev nettle-dev spirv-tools)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/telewarp/notices RENAME ${package} OPTIONAL)
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
install(DIRECTORY ${made}/man/man8 DESTINATION share/man)
install(FILES completion.bash DESTINATION ${completions} RENAME telewarpd)
install(FILES ../systemd/telewarp.service ../systemd/telewarp.socket DESTINATION lib/systemd/system)
install(FILES ../systemd/telewarp.conf DESTINATION lib/sysusers.d)
install(FILES ${made}/kubelet.pb ${plugin}/__main__.py ${plugin}/kubelet.py ${plugin}/node.py
        DESTINATION share/telewarp/device-plugin)

# Only the Debian package has these, since `cmake --install` would overwrite an operator's own.
install(FILES debian/telewarp.ini DESTINATION /etc/telewarp EXCLUDE_FROM_ALL COMPONENT settings)
install(FILES debian/default DESTINATION /etc/default RENAME telewarp EXCLUDE_FROM_ALL COMPONENT settings)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/cpack.cmake)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_COMPONENTS_ALL client server settings)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME telewarp-client-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
