find_program(PROTOC_C protoc-c REQUIRED)
# Static, because libcuda.so.1 needs only the C library at run time.
find_library(PROTOBUF_C_ARCHIVE libprotobuf-c.a REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
list(TRANSFORM schemas REPLACE "proto$" "pb-c.c" OUTPUT_VARIABLE generated_sources)
list(TRANSFORM schemas REPLACE "proto$" "pb-c.h" OUTPUT_VARIABLE generated_headers)
add_custom_command(
  OUTPUT ${generated_sources} ${generated_headers}
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. ${schemas}
  DEPENDS ${schemas})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tw_proto STATIC ${sources} ${generated_sources} ${generated_headers})
target_link_libraries(tw_proto PUBLIC tw_common ${PROTOBUF_C_ARCHIVE})
