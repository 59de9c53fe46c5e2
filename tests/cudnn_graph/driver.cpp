// As libcuda.so.1, enough of a driver for cuDNN to offer the engines that it compiles for a case.
// As cuDNN, the calls by which the frontend launches; all else is found in the host double.
#include <cudnn.h>
#include <dlfcn.h>

#include <cstring>

static int64_t count, uids[256];
static void *addresses[256], *space;

extern "C" {

int (*driver_on_launch)(void *handle, int64_t count, int64_t *uids, void **addresses, void *space);

// cuDNN does not give these attributes back, so they are noted on their way in.
cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t n,
                                       const void *from) {
    if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) std::memcpy(uids, from, 8 * (count = n));
    if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) std::memcpy(addresses, from, 8 * n);
    if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) std::memcpy(&space, from, 8);
    static auto real = decltype(&cudnnBackendSetAttribute)(dlsym(RTLD_NEXT, __func__));
    return real(descriptor, name, type, n, from);
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t, cudaStream_t *) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void *, void *) {
    return cudnnStatus_t(driver_on_launch(handle, count, uids, addresses, space));
}

int cuLibraryLoadData(void **library) { return *library = library, 0; }
int cuLibraryGetKernel(void **kernel) { return *kernel = kernel, 0; }

// cuDNN wants these to exist.
#define STUB(name) int cu##name() { return 34; }  // CUDA_ERROR_STUB_LIBRARY
STUB(CtxGetCurrent) STUB(CtxGetDevice) STUB(CtxGetLimit) STUB(CtxPopCurrent) STUB(CtxPushCurrent)
STUB(DeviceGet) STUB(DeviceGetAttribute) STUB(DeviceGetCount) STUB(DevicePrimaryCtxRelease)
STUB(DevicePrimaryCtxReset) STUB(DevicePrimaryCtxRetain) STUB(DriverGetVersion)
STUB(FuncGetAttribute) STUB(FuncSetAttribute) STUB(GetErrorName) STUB(GetErrorString) STUB(Init)
STUB(KernelGetAttribute) STUB(KernelSetAttribute) STUB(LaunchCooperativeKernel) STUB(LaunchKernel)
STUB(LaunchKernelEx) STUB(LibraryLoadFromFile) STUB(LibraryUnload) STUB(LinkAddData)
STUB(LinkComplete) STUB(LinkCreate) STUB(LinkDestroy) STUB(MemcpyDtoH_v2) STUB(ModuleGetFunction)
STUB(ModuleGetGlobal_v2) STUB(ModuleLoadData) STUB(ModuleLoadFatBinary) STUB(ModuleUnload)
STUB(OccupancyMaxActiveBlocksPerMultiprocessor) STUB(OccupancyMaxPotentialClusterSize)
STUB(StreamGetCtx) STUB(StreamSynchronize)
}
