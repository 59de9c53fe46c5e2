// cuBLAS's matrix products, on column-major matrices.
#include <map>
#include <set>

#include "double.h"

namespace {

std::set<cublasHandle_t> keep_sums_in_float, have_workspace;

const std::map<cudaDataType, cudnnDataType_t> TYPES = {
    {CUDA_R_32F, CUDNN_DATA_FLOAT}, {CUDA_R_16F, CUDNN_DATA_HALF},
    {CUDA_R_16BF, CUDNN_DATA_BFLOAT16}, {CUDA_R_8I, CUDNN_DATA_INT8},
    {CUDA_R_32I, CUDNN_DATA_INT32},
};

cublasStatus_t as_cublas(cudnnStatus_t status) {
    cudnnGetLastErrorString(std::array<char, 1>().data(), 1);  // cuBLAS keeps no reason
    if (status == CUDNN_STATUS_NOT_SUPPORTED) return CUBLAS_STATUS_NOT_SUPPORTED;
    return status ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
}

// `rows` and `columns` are those after the operation.
Tensor matrix(const void *data, cudaDataType type, cublasOperation_t operation, int rows,
              int columns, int leading, int count, int stride) {
    support(TYPES.count(type), "the data type");
    support(type != CUDA_R_8I || leading % 4 == 0, "a leading dimension that is no multiple of 4");
    bool plain = operation == CUBLAS_OP_N;
    require(leading >= (plain ? rows : columns), "the leading dimension is too small");
    Index strides = plain ? Index{1, leading, stride} : Index{leading, 1, stride};
    Index shape = {rows, columns, count, 1, 1};
    return Tensor(TYPES.at(type), shape, strides).at(data);
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    *handle = static_cast<cublasHandle_t>(new_handle());
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
    have_workspace.erase(handle);
    return as_cublas(query(handle, [&] { set_stream(handle, stream); }));
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
    return as_cublas(query(handle, [&] {
        check_buffer(workspace, bytes);
        have_workspace.insert(handle);
    }));
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    return as_cublas(query(handle, [&] {
        support(mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, "the math mode");
        keep_sums_in_float.insert(handle);
    }));
}

cublasStatus_t cublasGemmEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
    int n, int k, const void *alpha, const void *a_data, cudaDataType a_type, int lda,
    const void *b_data, cudaDataType b_type, int ldb, const void *beta, void *c_data,
    cudaDataType c_type, int ldc, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx(handle, a_operation, b_operation, m, n, k, alpha, a_data,
                                      a_type, lda, 0, b_data, b_type, ldb, 0, beta, c_data, c_type,
                                      ldc, 0, 1, compute, algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
    int n, int k, const void *alpha, const void *a_data, cudaDataType a_type, int lda,
    long long a_stride, const void *b_data, cudaDataType b_type, int ldb, long long b_stride,
    const void *beta, void *c_data, cudaDataType c_type, int ldc, long long c_stride, int count,
    cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    // The real one would put an allocation into the graph.
    if (is_capturing() && !have_workspace.count(handle)) return CUBLAS_STATUS_INTERNAL_ERROR;
    return as_cublas(launch(handle, [=] {
        bool rounds = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
        bool is_int8 = a_type == CUDA_R_8I;
        bool fits = is_int8 ? c_type == CUDA_R_32I : c_type == a_type || c_type == CUDA_R_32F;
        support(a_type == b_type && fits, "the mix of types");
        auto plain = is_int8 ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F;
        support(rounds ? a_type == CUDA_R_32F : compute == plain, "the compute type");
        support(algorithm == CUBLAS_GEMM_DEFAULT, "the algorithm");
        Tensor a = matrix(a_data, a_type, a_operation, m, k, lda, count, a_stride);
        Tensor b = matrix(b_data, b_type, b_operation, k, n, ldb, count, b_stride);
        Tensor c = matrix(c_data, c_type, CUBLAS_OP_N, m, n, ldc, count, c_stride);
        // By default a product may be split along k, and its parts added in the type of C.
        int part = keep_sums_in_float.count(handle) ? k : 1;
        each(c.shape, [&](Index out) {
            Blend blend(alpha, beta);
            if (is_int8) blend.alpha = *(const int *)alpha, blend.beta = *(const int *)beta;
            for (int first = 0; first < k; first += part, blend.beta = 1) {
                double sum = 0;
                for (int i = first; i < first + part; ++i) {
                    float left = a[{out[0], i, out[2]}], right = b[{i, out[1], out[2]}];
                    sum += rounds ? to_tf32(left) * to_tf32(right) : left * right;
                }
                c.put(out, sum, blend);
            }
        });
    }));
}
