find_program(PROTOC_C protoc-c REQUIRED)
# Static, because libcuda.so.1 needs only the C library at run time.
find_library(PROTOBUF_C_ARCHIVE libprotobuf-c.a REQUIRED)

add_custom_command(
  OUTPUT telewarp.pb-c.c telewarp.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. telewarp.proto
  DEPENDS telewarp.proto)

add_library(tw_proto STATIC frame.c greeting.c ring.c socket.c spin.c telewarp.pb-c.c telewarp.pb-c.h)
target_link_libraries(tw_proto PUBLIC tw_common ${PROTOBUF_C_ARCHIVE})
