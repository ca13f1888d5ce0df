/* A chain of tiny kernels, queued by hand on the first OpenCL device. Its arguments are set once.
 * usage: chain_opencl LAUNCHES */

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LENGTH = 64 };

static const char *SOURCE =
    "__kernel void axpy(__global double *y, __global const double *x, double a, ulong n) {"
    "  size_t i = get_global_id(0); if (i < n) y[i] += a * x[i]; }";

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **words) {
    cl_platform_id platform;
    cl_device_id device;
    if (count != 2 || clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    clBuildProgram(program, 1, &device, "", NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "axpy", NULL);

    double y[LENGTH] = {0}, x[LENGTH], a = 1, seconds = 0;
    for (int i = 0; i < LENGTH; i++) x[i] = 1;
    cl_mem on_y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof y, y, NULL);
    cl_mem on_x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof x, x, NULL);
    size_t items = LENGTH;
    cl_ulong length = LENGTH;
    clSetKernelArg(kernel, 0, sizeof on_y, &on_y);
    clSetKernelArg(kernel, 1, sizeof on_x, &on_x);
    clSetKernelArg(kernel, 2, sizeof a, &a);
    clSetKernelArg(kernel, 3, sizeof length, &length);
    long launches = atol(words[1]);
    for (int round = 0; round < 2; round++) {
        double started = now();
        for (long n = 0; n < launches; n++)
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL);
        clFinish(queue);
        seconds = (now() - started) / launches;
    }
    clEnqueueReadBuffer(queue, on_y, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL);
    printf("{\"seconds\":%e,\"checksum\":%.0f}\n", seconds, y[LENGTH - 1] / 2);
}
