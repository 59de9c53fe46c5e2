// Elements of any type and layout, found through the real descriptors.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "double.h"

Blend::Blend(const void *alpha, const void *beta) {
    require(alpha && beta, "alpha or beta is null");
    this->alpha = *static_cast<const float *>(alpha);
    this->beta = *static_cast<const float *>(beta);
}

Tensor::Tensor(cudnnDataType_t type, Index shape, Index strides)
    : type(type), shape(shape), strides(strides) {}

Tensor::Tensor(cudnnTensorDescriptor_t descriptor) {
    must(cudnnGetTensorNdDescriptor(descriptor, 5, &type, &rank, shape.data(), strides.data()));
    require(rank == 4 || rank == 5, "a tensor is neither 4-D nor 5-D");
}

Tensor::Tensor(cudnnFilterDescriptor_t descriptor) {
    cudnnTensorFormat_t format;
    must(cudnnGetFilterNdDescriptor(descriptor, 5, &type, &format, &rank, shape.data()));
    if (rank == 4) shape[4] = 1;
    int stride = 1;
    for (int axis : format == CUDNN_TENSOR_NHWC ? Index{1, 4, 3, 2, 0} : Index{4, 3, 2, 1, 0})
        strides[axis] = stride, stride *= shape[axis];
}

size_t Tensor::element_bytes() const {
    if (type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16) return 2;
    return type == CUDNN_DATA_INT8 ? 1 : 4;
}

Tensor Tensor::at(const void *address) const {
    size_t last = offset({shape[0] - 1, shape[1] - 1, shape[2] - 1, shape[3] - 1, shape[4] - 1});
    check_buffer(address, (last + 1) * element_bytes());
    Tensor placed = *this;
    placed.data = const_cast<void *>(address);
    return placed;
}

size_t Tensor::offset(Index index) const {
    size_t total = 0;
    for (int axis = 0; axis < 5; ++axis)
        if (shape[axis] > 1) total += size_t(index[axis]) * strides[axis];
    return total;
}

size_t Tensor::size() const { return size_t(shape[0]) * shape[1] * shape[2] * shape[3] * shape[4]; }

bool Tensor::is_nchw() const { return strides[rank - 1] == 1; }

Index Tensor::per_channel() const { return {1, shape[1], 1, 1, 1}; }

void Tensor::require_like(const Tensor &other) const {
    require(type == other.type, "the types of two tensors differ");
    require(rank == other.rank && shape == other.shape, "the shapes of two tensors differ");
    require(strides == other.strides, "the strides of two tensors differ");
}

double Tensor::operator[](Index index) const {
    size_t i = offset(index);
    if (type == CUDNN_DATA_HALF) return __half2float(static_cast<__half *>(data)[i]);
    if (type == CUDNN_DATA_BFLOAT16) return __bfloat162float(static_cast<__nv_bfloat16 *>(data)[i]);
    if (type == CUDNN_DATA_INT8) return static_cast<int8_t *>(data)[i];
    if (type == CUDNN_DATA_INT32) return static_cast<int32_t *>(data)[i];
    support(type == CUDNN_DATA_FLOAT, "an unknown data type");
    return static_cast<float *>(data)[i];
}

void Tensor::put(Index index, double value, Blend blend) const {
    // With a beta of zero the old value is not read, and may be NaN.
    double sum = blend.alpha * value + (blend.beta ? blend.beta * (*this)[index] : 0);
    size_t i = offset(index);
    if (type == CUDNN_DATA_HALF)
        static_cast<__half *>(data)[i] = __float2half(sum);
    else if (type == CUDNN_DATA_BFLOAT16)
        static_cast<__nv_bfloat16 *>(data)[i] = __float2bfloat16(sum);
    else if (type == CUDNN_DATA_INT8)
        static_cast<int8_t *>(data)[i] = std::clamp(std::nearbyint(sum), -128.0, 127.0);
    else if (type == CUDNN_DATA_INT32)
        static_cast<int32_t *>(data)[i] = sum;
    else
        static_cast<float *>(data)[i] = sum;
}

float to_tf32(float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, 4);
    bits = (bits + 0x1000) & ~0x1FFFu;  // ten bits of the fraction's 23 remain
    std::memcpy(&value, &bits, 4);
    return value;
}
