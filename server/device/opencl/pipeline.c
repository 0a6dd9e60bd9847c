// OpenCL kernels from the translator's OpenCL C, or from the binary that the driver once made of it.
#include <stdlib.h>

#include "server/device/opencl/opencl.h"

static void report_build_failure(tw_cl_device *cl, cl_program program, tw_error *error)
{
    tw_arena arena = {0};
    size_t size = 0;
    clGetProgramBuildInfo(program, cl->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = tw_new(&arena, char, size + 1);
    clGetProgramBuildInfo(program, cl->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    tw_error_set(error, TW_UNKNOWN, "the OpenCL compiler refused the translation: %.700s", log);
    tw_arena_free(&arena);
}

static void save_binary(cl_program program, tw_text *save)
{
    size_t size = 0;
    char *bytes =
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) ? NULL : malloc(size);
    if (bytes && !clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL))
        tw_text_add(save, bytes, size);
    free(bytes);
}

static cl_kernel build_kernel(tw_cl_device *cl, cl_program program, tw_error *error)
{
    cl_int result = clBuildProgram(program, 1, &cl->id, cl->build_options, NULL, NULL);
    if (result == CL_BUILD_PROGRAM_FAILURE) {
        report_build_failure(cl, program, error);
        return NULL;
    }
    if (!tw_cl_check(result, "clBuildProgram", error))
        return NULL;
    cl_kernel kernel = clCreateKernel(program, TW_ENTRY_NAME, &result);
    return tw_cl_check(result, "clCreateKernel", error) ? kernel : NULL;
}

tw_pipeline *tw_cl_build(tw_device *device, const tw_translation *translation, const tw_text *binary,
                         tw_text *save, tw_error *error)
{
    tw_cl_device *cl = tw_cl(device);
    const char *source = translation->code.bytes;
    const unsigned char *bytes = (const unsigned char *)binary->bytes;
    cl_int result;
    cl_program program =
        binary->size
            ? clCreateProgramWithBinary(cl->context, 1, &cl->id, &binary->size, &bytes, NULL, &result)
            : clCreateProgramWithSource(cl->context, 1, &source, &translation->code.size, &result);
    if (!tw_cl_check(result, "clCreateProgram", error))
        return NULL;
    tw_pipeline *pipeline = tw_device_calloc(sizeof *pipeline, error);
    cl_kernel kernel = pipeline ? build_kernel(cl, program, error) : NULL;
    if (kernel && save && cl->saves_binaries)
        save_binary(program, save);
    // The kernel keeps its program alive.
    clReleaseProgram(program);
    if (!kernel) {
        free(pipeline);
        return NULL;
    }
    *pipeline = (tw_pipeline){.kernel = kernel, .needs = translation->needs};
    return pipeline;
}

void tw_cl_destroy(tw_device *device, tw_pipeline *pipeline)
{
    (void)device;
    clReleaseKernel(pipeline->kernel);
    free(pipeline);
}
