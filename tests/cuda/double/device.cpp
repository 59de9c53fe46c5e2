// Memory, streams and handles, and the rules about them that a GPU enforces only by crashing.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>

#include "double.h"

int double_device = 0;
double double_busy_us = 0;

namespace {

struct Allocation {
    size_t bytes;
    int device;
};

struct Handle {
    int device;
    cudaStream_t stream;
};

// Of a block: the tests' tensors are smaller, and touching all of each workspace takes long.
constexpr size_t MOST_POISONED = 64 << 10;
constexpr double LAUNCH_US = 20;

std::map<const char *, Allocation> allocations;
std::map<void *, Handle> handles;
std::map<cudaStream_t, int> stream_devices;
std::string last_refusal;
void (*recorder)(void *work) = nullptr;

bool is_allocated(const void *address, size_t bytes) {
    auto first = static_cast<const char *>(address);
    auto found = allocations.upper_bound(first);
    if (found == allocations.begin()) return false;
    auto [start, allocation] = *--found;
    return first + bytes <= start + allocation.bytes && allocation.device == double_device;
}

}  // namespace

void require(bool holds, const char *why, cudnnStatus_t status) {
    if (!holds) throw Refusal{status, why};
}

void support(bool holds, const char *why) { require(holds, why, CUDNN_STATUS_NOT_SUPPORTED); }

void must(cudnnStatus_t status) { require(!status, "the real library refuses it", status); }

void check_buffer(const void *address, size_t bytes) {
    require(is_allocated(address, bytes), "a buffer is not within live memory of this device");
}

void use_scratch(void *address, size_t given, size_t needed) {
    require(given >= needed, "the scratch space is too small");
    if (given) check_buffer(address, given);
    if (needed) std::memset(address, 0xFF, std::min(needed, MOST_POISONED));
}

void *new_handle() {
    void *handle = new char;
    handles[handle] = {double_device, nullptr};
    return handle;
}

void set_stream(void *handle, cudaStream_t stream) { handles.at(handle).stream = stream; }

cudnnStatus_t query(void *handle, const std::function<void()> &body) {
    try {
        require(handles.count(handle), "no such handle");
        require(handles[handle].device == double_device, "the handle is of another device");
        body();
        return CUDNN_STATUS_SUCCESS;
    } catch (const Refusal &refusal) {
        last_refusal = refusal.why;
        return refusal.status;
    }
}

cudnnStatus_t launch(void *handle, const std::function<void()> &body) {
    return query(handle, [&] {
        // Legal on a GPU, but the work would escape the events that time it.
        auto stream = stream_devices.find(handles[handle].stream);
        require(stream != stream_devices.end(), "the handle has no stream");
        require(stream->second == double_device, "the stream is of another device");
        if (recorder) return recorder(new std::function([=] { return launch(handle, body); }));
        body();
        double_busy_us += LAUNCH_US;
    });
}

bool is_capturing() { return recorder; }

void double_capture(void (*new_recorder)(void *work)) { recorder = new_recorder; }

int double_replay(void *work) { return (*static_cast<std::function<cudnnStatus_t()> *>(work))(); }

void *double_allocate(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    std::memset(address, 0xFF, std::min(bytes, MOST_POISONED));
    allocations[static_cast<char *>(address)] = {bytes, double_device};
    return address;
}

// The addresses stay reserved, so that a stale pointer never lands in a later allocation.
void double_free(char *address) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    mmap(address, allocations.at(address).bytes, PROT_NONE, flags, -1, 0);
    allocations.erase(address);
}

void double_fill(char *address, int value, size_t bytes) {
    if (value == 0 && bytes > MOST_POISONED && madvise(address, bytes, MADV_DONTNEED) == 0) return;
    std::memset(address, value, bytes);
}

int double_is_allocated(const void *address, size_t bytes) { return is_allocated(address, bytes); }

void *double_new_stream() {
    auto stream = reinterpret_cast<cudaStream_t>(new char);
    stream_devices[stream] = double_device;
    return stream;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    *handle = static_cast<cudnnHandle_t>(new_handle());
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    return query(handle, [&] { set_stream(handle, stream); });
}

void cudnnGetLastErrorString(char *message, size_t capacity) {
    auto real = dlsym(RTLD_NEXT, "cudnnGetLastErrorString");
    reinterpret_cast<void (*)(char *, size_t)>(real)(message, capacity);
    if (!last_refusal.empty()) std::snprintf(message, capacity, "%s", last_refusal.c_str());
    last_refusal.clear();
}
