// Copying, filling, combining and reducing whole tensors.
#include <algorithm>
#include <cmath>
#include <vector>

#include "double.h"

namespace {

struct Reduction {
    cudnnReduceTensorOp_t operation;
    Tensor x, y;

    Reduction(cudnnReduceTensorDescriptor_t descriptor, cudnnTensorDescriptor_t xd,
              cudnnTensorDescriptor_t yd)
        : x(xd), y(yd) {
        cudnnDataType_t compute;
        cudnnNanPropagation_t nans;
        cudnnReduceTensorIndices_t indices;
        cudnnIndicesType_t index_type;
        must(cudnnGetReduceTensorDescriptor(descriptor, &operation, &compute, &nans, &indices,
                                            &index_type));
        support(compute == CUDNN_DATA_FLOAT, "sums in another type than float");
        support(indices == CUDNN_REDUCE_TENSOR_NO_INDICES, "indices");
        require(x.rank == y.rank, "the ranks of A and C differ");
        for (int axis = 0; axis < 5; ++axis)
            require(y.shape[axis] == 1 || y.shape[axis] == x.shape[axis], "C does not fit A");
    }

    size_t workspace() const { return 4 * x.size(); }

    double of(const std::vector<double> &values) const {
        double sum = 0, magnitudes = 0, product = 1;
        for (double value : values) sum += value, magnitudes += std::abs(value), product *= value;
        auto [least, most] = std::minmax_element(values.begin(), values.end());
        switch (operation) {
            case CUDNN_REDUCE_TENSOR_ADD: return sum;
            case CUDNN_REDUCE_TENSOR_AVG: return sum / values.size();
            case CUDNN_REDUCE_TENSOR_MUL: return product;
            case CUDNN_REDUCE_TENSOR_MIN: return *least;
            case CUDNN_REDUCE_TENSOR_MAX: return *most;
            case CUDNN_REDUCE_TENSOR_NORM1: return magnitudes;
            default: throw Refusal{CUDNN_STATUS_NOT_SUPPORTED, "the operation"};
        }
    }
};

}  // namespace

cudnnStatus_t cudnnTransformTensor(cudnnHandle_t handle, FORWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), y = Tensor(yd).at(y_data);
        require(x.rank == y.rank && x.shape == y.shape, "the shapes of x and y differ");
        require(x_data != y_data, "x and y overlap");
        each(x.shape, [&](Index i) { y.put(i, x[i], {alpha, beta}); });
    });
}

cudnnStatus_t cudnnSetTensor(
    cudnnHandle_t handle, cudnnTensorDescriptor_t yd, void *y_data, const void *value_data) {
    return launch(handle, [=] {
        // Whatever the manual says, cuDNN 9.19 reads four bytes here for halves too. The project
        // pantheonsim found on an RTX 3060 that they are a float.
        float value = *static_cast<const float *>(value_data);
        Tensor y = Tensor(yd).at(y_data);
        each(y.shape, [&](Index i) { y.put(i, value); });
    });
}

cudnnStatus_t cudnnOpTensor(
    cudnnHandle_t handle, cudnnOpTensorDescriptor_t descriptor, const void *a_scale,
    cudnnTensorDescriptor_t ad, const void *a_data, FORWARD_OPERANDS) {
    return launch(handle, [=] {
        cudnnOpTensorOp_t operation;
        cudnnDataType_t compute;
        cudnnNanPropagation_t nans;
        must(cudnnGetOpTensorDescriptor(descriptor, &operation, &compute, &nans));
        support(compute == CUDNN_DATA_FLOAT, "arithmetic in another type than float");
        Tensor a = Tensor(ad).at(a_data), b = Tensor(xd).at(x_data), c = Tensor(yd).at(y_data);
        c.require_like(a);
        require(b.rank == c.rank && b.type == a.type, "B is not of A's rank and type");
        for (int axis = 0; axis < 5; ++axis)
            require(b.shape[axis] == 1 || b.shape[axis] == c.shape[axis], "B does not fit C");
        require(x_data != y_data || a_data == y_data, "B is C, and A is not");
        Blend scales(a_scale, alpha), blend(alpha, beta);
        blend.alpha = 1;
        each(c.shape, [&](Index i) {
            double left = scales.alpha * a[i], right = scales.beta * b[i];
            if (operation == CUDNN_OP_TENSOR_ADD) return c.put(i, left + right, blend);
            if (operation == CUDNN_OP_TENSOR_MUL) return c.put(i, left * right, blend);
            support(operation == CUDNN_OP_TENSOR_MAX, "the operation");
            c.put(i, std::max(left, right), blend);
        });
    });
}

cudnnStatus_t cudnnGetReductionWorkspaceSize(
    cudnnHandle_t handle, cudnnReduceTensorDescriptor_t descriptor, cudnnTensorDescriptor_t xd,
    cudnnTensorDescriptor_t yd, size_t *bytes) {
    return query(handle, [&] { *bytes = Reduction(descriptor, xd, yd).workspace(); });
}

cudnnStatus_t cudnnReduceTensor(
    cudnnHandle_t handle, cudnnReduceTensorDescriptor_t descriptor, void *, size_t, void *scratch,
    size_t bytes, FORWARD_OPERANDS) {
    return launch(handle, [=] {
        Reduction reduction(descriptor, xd, yd);
        Tensor x = reduction.x.at(x_data), y = reduction.y.at(y_data);
        support(x.type != CUDNN_DATA_BFLOAT16 && y.type != CUDNN_DATA_BFLOAT16, "bf16");
        require(x.shape != y.shape, "no axis is reduced");
        use_scratch(scratch, bytes, reduction.workspace());
        std::vector<std::vector<double>> values(y.size());
        each(x.shape, [&](Index i) { values[y.offset(i)].push_back(x[i]); });
        each(y.shape, [&](Index i) { y.put(i, reduction.of(values[y.offset(i)]), {alpha, beta}); });
    });
}
