# Whole applications, which nothing installs: docs/applications.md says how to get them. A test is skipped when
# its application is not on the PATH that ctest runs with.
if(TELEWARP_SANITIZE)
  return()
endif()
foreach(application pytorch llama hvm)
  tw_program_test(apps.${application} python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${application}.py)
  # The CPU drivers take minutes to compile their largest kernels.
  set_tests_properties(apps.${application}.vulkan apps.${application}.opencl PROPERTIES TIMEOUT 3600)
endforeach()
