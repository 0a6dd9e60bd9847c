# The loader gives an auditing library a namespace of its own, where no sanitizer's runtime can be.
add_library(keep_ptx MODULE keep_ptx.c)
target_compile_options(keep_ptx PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(keep_ptx PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,defs)
target_link_libraries(keep_ptx PRIVATE gcc)
set_target_properties(keep_ptx PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/telewarp)
