include(unpack.cmake)
