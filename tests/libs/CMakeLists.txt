# Tests of the stand-ins for NVIDIA's libraries.
