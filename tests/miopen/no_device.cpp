// As much of HIP as lets the real MIOpen believe in an MI200. It then checks every argument, picks
// its solvers and launches their kernels, which are neither compiled nor run.
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

namespace miopen {
struct TargetProperties;

// The cache of kernels has them all. A kernel's code is the name of its source, and its options.
std::vector<char> LoadBinary(const TargetProperties &, size_t, const std::filesystem::path &source,
                             const std::string &options) {
    std::string code = source.string() + " " + options;
    return {code.c_str(), code.c_str() + code.size() + 1};
}
}  // namespace miopen

void (*on_launch)(const char *kernel, hipStream_t stream);

#define SUCCEEDS(call, ...) \
    hipError_t call {       \
        __VA_ARGS__;        \
        return hipSuccess;  \
    }

constexpr size_t MEMORY = size_t(64) << 30;

SUCCEEDS(hipInit(unsigned))
SUCCEEDS(hipSetDevice(int))
SUCCEEDS(hipGetDevice(int *device), *device = 0)
SUCCEEDS(hipDeviceTotalMem(size_t *bytes, hipDevice_t), *bytes = MEMORY)
SUCCEEDS(hipMemGetInfo(size_t *free, size_t *total), *free = *total = MEMORY)
SUCCEEDS(hipGetDeviceProperties(hipDeviceProp_t *card, int), *card = {}, card->warpSize = 64,
         std::strcpy(card->gcnArchName, "gfx90a:sramecc+:xnack-"))
SUCCEEDS(hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int),
         *value = attribute == hipDeviceAttributeMultiprocessorCount ? 104
                  : attribute == hipDeviceAttributeMaxGridDimX       ? INT32_MAX
                                                                     : 65536)
SUCCEEDS(hipMemsetAsync(void *, int, size_t, hipStream_t))
SUCCEEDS(hipStreamSynchronize(hipStream_t))
SUCCEEDS(hipEventCreate(hipEvent_t *event), *event = hipEvent_t(1))
SUCCEEDS(hipEventDestroy(hipEvent_t))
SUCCEEDS(hipEventRecord(hipEvent_t, hipStream_t))
SUCCEEDS(hipEventSynchronize(hipEvent_t))
// Ever shorter: the find step of MIOpen 3.4 records a solver only if it beats those before it.
SUCCEEDS(hipEventElapsedTime(float *time, hipEvent_t, hipEvent_t), static float last = 100;
         *time = last *= 0.99999f)
SUCCEEDS(hipModuleLoadData(hipModule_t *module, const void *code),
         *module = hipModule_t(strdup(static_cast<const char *>(code))))
SUCCEEDS(hipModuleUnload(hipModule_t))
SUCCEEDS(hipModuleGetFunction(hipFunction_t *kernel, hipModule_t module, const char *name),
         *kernel = hipFunction_t(strdup((name + (" " + std::string((char *)module))).c_str())))

extern "C" {
SUCCEEDS(hipExtModuleLaunchKernel(hipFunction_t kernel, uint32_t, uint32_t, uint32_t, uint32_t,
                                  uint32_t, uint32_t, size_t, hipStream_t stream),
         on_launch((char *)kernel, stream))

// rocBLAS would load its own kernels. Here a handle is just the place for its stream.
int rocblas_create_handle(hipStream_t **handle) { return *handle = new hipStream_t(), 0; }
int rocblas_destroy_handle(hipStream_t *) { return 0; }
int rocblas_set_stream(hipStream_t *handle, hipStream_t stream) { return *handle = stream, 0; }
int rocblas_set_workspace(hipStream_t *) { return 0; }
int rocblas_gemm_ex(hipStream_t *handle) { return on_launch("gemm", *handle), 0; }
int rocblas_gemm_strided_batched_ex(hipStream_t *handle) { return rocblas_gemm_ex(handle); }
}
