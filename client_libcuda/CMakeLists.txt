# Static, because libcuda.so.1 needs only the C library at run time.
find_library(NETTLE_ARCHIVE libnettle.a REQUIRED)

# On its own, so that it can be tested.
add_library(tw_heap STATIC heap.c)

# Every call that takes a stream has a twin for per-thread default streams.
set(stream_sources graph_calls.c memory_calls.c stream_calls.c transfer_calls.c)
add_library(tw_per_thread_calls OBJECT ${stream_sources})
target_compile_definitions(tw_per_thread_calls PRIVATE TW_PER_THREAD)
target_link_libraries(tw_per_thread_calls PRIVATE tw_proto)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources heap.c)
add_library(cuda SHARED ${sources})
target_link_libraries(cuda PRIVATE tw_per_thread_calls tw_heap tw_proto ${NETTLE_ARCHIVE} Threads::Threads)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Distributions build their archives for executables; they suit a library once their symbols are local, and
# -z text proves it. The library is never unloaded, since its threads and fork handler would outlive it.
target_link_options(cuda PRIVATE
  LINKER:--version-script=${exports},-Bsymbolic,-z,text,-z,nodelete,--as-needed)
set_target_properties(cuda PROPERTIES
  SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/telewarp LINK_DEPENDS ${exports})
