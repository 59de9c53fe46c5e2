// A stand-in on the host for those calls of cuDNN and cuBLAS that need a GPU. All other calls reach
// the real libraries, whose descriptors it reads. Its times are made up, and are never results.
#pragma once

#include <cublas_v2.h>
#include <cudnn.h>

#include <array>
#include <functional>
#include <string>

extern "C" {
// What the stand-in for CuPy calls.
void *double_allocate(size_t bytes);
void double_free(char *address);
void double_fill(char *address, int value, size_t bytes);
int double_is_allocated(const void *address, size_t bytes);
void *double_new_stream();
// While a recorder is set, launches are handed to it and not run, as in a stream's capture.
void double_capture(void (*recorder)(void *work));
int double_replay(void *work);

// What it and the tests read and set.
extern int double_device;            // the current one
extern double double_busy_us;        // work that the stream has yet to account for
extern int double_faulty_algorithm;  // its results are 5% off
extern int double_refusal;           // how a size query turns an algorithm down
extern int double_hides_fma;         // the heuristic reports FMA_MATH as DEFAULT_MATH
}

struct Refusal {
    cudnnStatus_t status;
    std::string why;
};

void require(bool holds, const char *why, cudnnStatus_t status = CUDNN_STATUS_BAD_PARAM);
void support(bool holds, const char *why);
void must(cudnnStatus_t status);  // of a call to the real library

// The bytes lie within one live allocation on the current device.
void check_buffer(const void *address, size_t bytes);
// The caller has `given` bytes there, no fewer than `needed`. What they held is destroyed.
void use_scratch(void *address, size_t given, size_t needed);

bool is_capturing();
void *new_handle();
void set_stream(void *handle, cudaStream_t stream);

// These check the handle, and turn a Refusal into a status. A launch also takes time.
cudnnStatus_t query(void *handle, const std::function<void()> &body);
cudnnStatus_t launch(void *handle, const std::function<void()> &body);

using Index = std::array<int, 5>;  // n, c and the image's axes. In 2-D the last has length one.

template <class Visit>
void each(Index extent, Visit visit) {
    for (int n = 0; n < extent[0]; ++n)
        for (int c = 0; c < extent[1]; ++c)
            for (int i = 0; i < extent[2]; ++i)
                for (int j = 0; j < extent[3]; ++j)
                    for (int k = 0; k < extent[4]; ++k) visit(Index{n, c, i, j, k});
}

// alpha and beta, which are floats unless the sums are doubles or cuBLAS's integers.
struct Blend {
    Blend() = default;
    Blend(const void *alpha, const void *beta);
    float alpha = 1, beta = 0;
};

struct Tensor {
    explicit Tensor(cudnnTensorDescriptor_t descriptor);
    explicit Tensor(cudnnFilterDescriptor_t descriptor);
    Tensor(cudnnDataType_t type, Index shape, Index strides);

    size_t element_bytes() const;
    Tensor at(const void *address) const;
    double operator[](Index index) const;
    void put(Index index, double value, Blend blend = {}) const;
    size_t offset(Index index) const;  // an axis of length one is broadcast
    size_t size() const;
    bool is_nchw() const;
    Index per_channel() const;  // the shape of a bias
    void require_like(const Tensor &other) const;

    cudnnDataType_t type;
    int rank = 5;
    Index shape = {1, 1, 1, 1, 1}, strides = {};
    void *data = nullptr;
};

float to_tf32(float value);

#define FORWARD_OPERANDS                                                                 \
    const void *alpha, cudnnTensorDescriptor_t xd, const void *x_data, const void *beta, \
        cudnnTensorDescriptor_t yd, void *y_data
