file(REAL_PATH ${TELEWARP_NVCC} toolkit)
cmake_path(SET toolkit NORMALIZE ${toolkit}/../..)
host_program(lodger lodger.c)
