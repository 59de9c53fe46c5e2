// The three convolution passes, their algorithms and the heuristic among them, and the bias.
#include <algorithm>
#include <vector>

#include "double.h"

int double_faulty_algorithm = -1;
int double_refusal = CUDNN_STATUS_NOT_SUPPORTED;
int double_hides_fma = 0;

namespace {

enum Pass { FORWARD, BACKWARD_DATA, BACKWARD_FILTER };
enum Reach { NOTHING, EVERYTHING, UNIT_STRIDE_NCHW, THREE_BY_THREE, THREE_OR_FIVE };

struct Algorithm {
    int id;
    Reach reach;
    size_t workspace_mib;  // twice as much on tensor cores
    double microseconds;   // half as long on tensor cores
    bool has_tensor_op;
};

// The faster, the more workspace and the fewer shapes.
const std::vector<Algorithm> ALGORITHMS[] = {
    {
        {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, EVERYTHING, 0, 900, false},
        {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, EVERYTHING, 1, 500, true},
        {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, EVERYTHING, 1, 700, false},
        {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, NOTHING},
        {CUDNN_CONVOLUTION_FWD_ALGO_FFT, UNIT_STRIDE_NCHW, 5, 800, false},
        {CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, UNIT_STRIDE_NCHW, 3, 600, false},
        {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, THREE_BY_THREE, 4, 300, false},
        {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, THREE_OR_FIVE, 3, 400, true},
    },
    {
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, EVERYTHING, 0, 900, false},
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, EVERYTHING, 1, 500, true},
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, UNIT_STRIDE_NCHW, 5, 800, false},
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, UNIT_STRIDE_NCHW, 3, 600, false},
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, THREE_BY_THREE, 4, 300, false},
        {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, THREE_OR_FIVE, 3, 400, true},
    },
    {
        {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, EVERYTHING, 0, 900, false},
        {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, EVERYTHING, 1, 500, true},
        {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, UNIT_STRIDE_NCHW, 5, 800, false},
        {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, EVERYTHING, 1, 700, false},
        {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, NOTHING},
        {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED, THREE_OR_FIVE, 3, 400, true},
        {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING, UNIT_STRIDE_NCHW, 3, 600, false},
    },
};

struct Convolution {
    Pass pass;
    Tensor x, w, y;
    int pad[3], stride[3], dilation[3], groups;
    cudnnConvolutionMode_t mode;
    cudnnMathType_t math;

    Convolution(Pass pass, cudnnTensorDescriptor_t xd, cudnnFilterDescriptor_t wd,
                cudnnConvolutionDescriptor_t cd, cudnnTensorDescriptor_t yd)
        : pass(pass), x(xd), w(wd), y(yd) {
        int rank;
        cudnnDataType_t compute;
        Index expected = {1, 1, 1, 1, 1};
        must(cudnnGetConvolutionNdDescriptor(cd, 3, &rank, pad, stride, dilation, &mode, &compute));
        if (rank == 2) pad[2] = 0, stride[2] = dilation[2] = 1;
        must(cudnnGetConvolutionGroupCount(cd, &groups));
        must(cudnnGetConvolutionMathType(cd, &math));
        must(cudnnGetConvolutionNdForwardOutputDim(cd, xd, wd, rank + 2, expected.data()));
        require(x.rank == rank + 2 && w.rank == x.rank && y.rank == x.rank, "the ranks differ");
        require(y.shape == expected, "y has the wrong shape");
        require(x.type == w.type && x.type == y.type, "the types of x, w and y differ");
        support(compute == (is_int8() ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT), "the type of sums");
    }

    bool is_int8() const { return x.type == CUDNN_DATA_INT8; }

    bool suits_int8() const {
        bool is_plain = pass == FORWARD && x.rank == 4 && dilation[0] * dilation[1] == 1;
        return is_plain && !x.is_nchw() && x.shape[1] % 4 == 0 && y.shape[1] % 4 == 0;
    }

    Convolution &at(const void *x_data, const void *w_data, const void *y_data) {
        x = x.at(x_data), w = w.at(w_data), y = y.at(y_data);
        return *this;
    }

    const Tensor &result() const { return pass == FORWARD ? y : pass == BACKWARD_DATA ? x : w; }

    bool suits(const Algorithm &algorithm) const {
        if (is_int8())
            return suits_int8() && algorithm.id <= CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
        bool dense = stride[0] * stride[1] * dilation[0] * dilation[1] == 1;
        bool transforms = dense && x.rank == 4 && x.type != CUDNN_DATA_BFLOAT16;
        if (algorithm.reach == UNIT_STRIDE_NCHW) return transforms && x.is_nchw();
        auto is_square = [&](int edge) { return w.shape[2] == edge && w.shape[3] == edge; };
        if (algorithm.reach == THREE_BY_THREE) return transforms && is_square(3);
        if (algorithm.reach == THREE_OR_FIVE) return transforms && (is_square(3) || is_square(5));
        return algorithm.reach == EVERYTHING;
    }

    const Algorithm &algorithm(int id) const {
        for (const Algorithm &algorithm : ALGORITHMS[pass])
            if (algorithm.id == id) {
                auto status = static_cast<cudnnStatus_t>(double_refusal);
                require(suits(algorithm), "the algorithm does not suit the shape", status);
                return algorithm;
            }
        throw Refusal{CUDNN_STATUS_BAD_PARAM, "no such algorithm"};
    }

    int boost(const Algorithm &algorithm) const {
        return algorithm.has_tensor_op && math == CUDNN_TENSOR_OP_MATH ? 2 : 1;
    }

    size_t workspace(const Algorithm &algorithm) const {
        return (algorithm.workspace_mib << 20) * boost(algorithm);
    }

    // The offsets in x, w and y of every triple of elements that one product joins.
    template <class Visit>
    void each_product(Visit visit) const {
        int inputs = w.shape[1], outputs = w.shape[0] / groups;
        each(y.shape, [&](Index out) {
            size_t o = y.offset(out);
            each({1, 1, w.shape[2], w.shape[3], w.shape[4]}, [&](Index tap) {
                Index in = {out[0], out[1] / outputs * inputs};
                for (int axis : {2, 3, 4}) {
                    int a = axis - 2, flipped = w.shape[axis] - 1 - tap[axis];
                    int step = mode == CUDNN_CONVOLUTION ? flipped : tap[axis];
                    in[axis] = out[axis] * stride[a] - pad[a] + step * dilation[a];
                    if (in[axis] < 0 || in[axis] >= x.shape[axis]) return;
                }
                size_t i = x.offset(in), t = w.offset({out[1], 0, tap[2], tap[3], tap[4]});
                for (int c = 0; c < inputs; ++c)
                    visit(i + c * x.strides[1], t + c * w.strides[1], o);
            });
        });
    }

    // Only FMA_MATH keeps floats from being rounded to tf32.
    std::vector<float> factors(const Tensor &tensor) const {
        bool rounds = tensor.type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH;
        std::vector<float> values(tensor.size());
        each(tensor.shape, [&](Index i) {
            values[tensor.offset(i)] = rounds ? to_tf32(tensor[i]) : tensor[i];
        });
        return values;
    }

    void run(int id, void *scratch, size_t scratch_bytes, Blend blend,
             std::function<float(Index, float)> finish = nullptr) const {
        const Algorithm &chosen = algorithm(id);
        use_scratch(scratch, scratch_bytes, workspace(chosen));
        auto xs = factors(x), ws = factors(w), ys = factors(y);
        std::vector<float> sums(result().size());
        each_product([&](size_t i, size_t t, size_t o) {
            if (pass == FORWARD) sums[o] += xs[i] * ws[t];
            if (pass == BACKWARD_DATA) sums[i] += ys[o] * ws[t];
            if (pass == BACKWARD_FILTER) sums[t] += xs[i] * ys[o];
        });
        if (id == double_faulty_algorithm) blend.alpha *= 1.05;
        each(result().shape, [&](Index i) {
            float sum = sums[result().offset(i)];
            result().put(i, finish ? finish(i, sum) : sum, blend);
        });
        double_busy_us += chosen.microseconds / boost(chosen);
    }

    // Its favourite is the second in the enum, which is seldom the fastest.
    template <class Trial>
    void advise(int wanted, int *count, Trial *ranked) const {
        require(wanted > 0 && count && ranked, "nowhere to put the results");
        std::vector<Trial> trials;
        for (const Algorithm &algorithm : ALGORITHMS[pass]) {
            Trial trial = {static_cast<decltype(Trial::algo)>(algorithm.id)};
            trial.status = suits(algorithm) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
            trial.time = -1;
            bool atomics = pass != FORWARD && algorithm.id == 0;
            trial.determinism = atomics ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
            bool shown = math == CUDNN_FMA_MATH ? !double_hides_fma : algorithm.has_tensor_op;
            trial.mathType = shown ? math : CUDNN_DEFAULT_MATH;
            if (trial.mathType == CUDNN_TENSOR_OP_MATH && x.type == CUDNN_DATA_FLOAT)
                trial.mathType = CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
            trials.push_back(trial);
        }
        std::swap(trials[0], trials[1]);
        *count = std::min<int>(wanted, trials.size());
        std::copy_n(trials.begin(), *count, ranked);
    }

    size_t workspace(int id) const { return workspace(algorithm(id)); }
};

}  // namespace

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xd, cudnnFilterDescriptor_t wd,
    cudnnConvolutionDescriptor_t cd, cudnnTensorDescriptor_t yd, cudnnConvolutionFwdAlgo_t id,
    size_t *bytes) {
    return query(handle, [&] { *bytes = Convolution(FORWARD, xd, wd, cd, yd).workspace(id); });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wd, cudnnTensorDescriptor_t yd,
    cudnnConvolutionDescriptor_t cd, cudnnTensorDescriptor_t xd, cudnnConvolutionBwdDataAlgo_t id,
    size_t *bytes) {
    return query(handle, [&] {
        *bytes = Convolution(BACKWARD_DATA, xd, wd, cd, yd).workspace(id);
    });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xd, cudnnTensorDescriptor_t yd,
    cudnnConvolutionDescriptor_t cd, cudnnFilterDescriptor_t wd, cudnnConvolutionBwdFilterAlgo_t id,
    size_t *bytes) {
    return query(handle, [&] {
        *bytes = Convolution(BACKWARD_FILTER, xd, wd, cd, yd).workspace(id);
    });
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xd, cudnnFilterDescriptor_t wd,
    cudnnConvolutionDescriptor_t cd, cudnnTensorDescriptor_t yd, int wanted, int *count,
    cudnnConvolutionFwdAlgoPerf_t *ranked) {
    return query(handle, [&] {
        Convolution(FORWARD, xd, wd, cd, yd).advise(wanted, count, ranked);
    });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wd, cudnnTensorDescriptor_t yd,
    cudnnConvolutionDescriptor_t cd, cudnnTensorDescriptor_t xd, int wanted, int *count,
    cudnnConvolutionBwdDataAlgoPerf_t *ranked) {
    return query(handle, [&] {
        Convolution(BACKWARD_DATA, xd, wd, cd, yd).advise(wanted, count, ranked);
    });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xd, cudnnTensorDescriptor_t yd,
    cudnnConvolutionDescriptor_t cd, cudnnFilterDescriptor_t wd, int wanted, int *count,
    cudnnConvolutionBwdFilterAlgoPerf_t *ranked) {
    return query(handle, [&] {
        Convolution(BACKWARD_FILTER, xd, wd, cd, yd).advise(wanted, count, ranked);
    });
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xd, const void *x,
    cudnnFilterDescriptor_t wd, const void *w, cudnnConvolutionDescriptor_t cd,
    cudnnConvolutionFwdAlgo_t id, void *scratch, size_t bytes, const void *z_scale,
    cudnnTensorDescriptor_t zd, const void *z_data, cudnnTensorDescriptor_t bd, const void *b_data,
    cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t yd, void *y) {
    return launch(handle, [=] {
        cudnnActivationMode_t function;
        cudnnNanPropagation_t nans;
        double ceiling;
        must(cudnnGetActivationDescriptor(activation, &function, &nans, &ceiling));
        bool rectifies = function == CUDNN_ACTIVATION_RELU;
        support(rectifies || function == CUDNN_ACTIVATION_IDENTITY, "the activation");
        require(rectifies || id == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                "the identity with another algorithm");
        support(id != CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, "this algorithm, fused");
        support(bytes >= 131, "less workspace than a fused plan for an H100 was seen to need");
        Convolution convolution(FORWARD, xd, wd, cd, yd);
        Tensor z = Tensor(zd).at(z_data), b = Tensor(bd).at(b_data);
        z.require_like(convolution.y);
        support(b.type == (convolution.is_int8() ? CUDNN_DATA_FLOAT : z.type), "the bias's type");
        require(b.rank == z.rank && b.shape == z.per_channel(), "the bias does not fit");
        Blend scales(alpha, z_scale);
        convolution.at(x, w, y).run(id, scratch, bytes, {}, [&](Index i, float sum) {
            sum = scales.alpha * sum + scales.beta * z[i] + b[i];
            return rectifies && sum < 0 ? 0 : sum;
        });
    });
}

cudnnStatus_t cudnnConvolutionForward(
    cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xd, const void *x,
    cudnnFilterDescriptor_t wd, const void *w, cudnnConvolutionDescriptor_t cd,
    cudnnConvolutionFwdAlgo_t id, void *scratch, size_t bytes, const void *beta,
    cudnnTensorDescriptor_t yd, void *y) {
    return launch(handle, [=] {
        Convolution convolution(FORWARD, xd, wd, cd, yd);
        convolution.at(x, w, y).run(id, scratch, bytes, {alpha, beta});
    });
}

cudnnStatus_t cudnnConvolutionBackwardData(
    cudnnHandle_t handle, const void *alpha, cudnnFilterDescriptor_t wd, const void *w,
    cudnnTensorDescriptor_t yd, const void *dy, cudnnConvolutionDescriptor_t cd,
    cudnnConvolutionBwdDataAlgo_t id, void *scratch, size_t bytes, const void *beta,
    cudnnTensorDescriptor_t xd, void *dx) {
    return launch(handle, [=] {
        Convolution convolution(BACKWARD_DATA, xd, wd, cd, yd);
        convolution.at(dx, w, dy).run(id, scratch, bytes, {alpha, beta});
    });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xd, const void *x,
    cudnnTensorDescriptor_t yd, const void *dy, cudnnConvolutionDescriptor_t cd,
    cudnnConvolutionBwdFilterAlgo_t id, void *scratch, size_t bytes, const void *beta,
    cudnnFilterDescriptor_t wd, void *dw) {
    return launch(handle, [=] {
        Convolution convolution(BACKWARD_FILTER, xd, wd, cd, yd);
        convolution.at(x, dw, dy).run(id, scratch, bytes, {alpha, beta});
    });
}

cudnnStatus_t cudnnAddTensor(
    cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t ad, const void *a_data,
    const void *beta, cudnnTensorDescriptor_t cd, void *c_data) {
    return launch(handle, [=] {
        Tensor a = Tensor(ad).at(a_data), c = Tensor(cd).at(c_data);
        require(a.type == c.type, "the types of A and C differ");
        require(a.rank == c.rank, "the ranks of A and C differ");
        for (int axis = 0; axis < 5; ++axis)
            require(a.shape[axis] == 1 || a.shape[axis] == c.shape[axis], "A does not fit C");
        each(c.shape, [&](Index i) { c.put(i, a[i], {alpha, beta}); });
    });
}

cudnnStatus_t cudnnConvolutionBackwardBias(
    cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t yd, const void *dy_data,
    const void *beta, cudnnTensorDescriptor_t bd, void *db_data) {
    return launch(handle, [=] {
        Tensor dy = Tensor(yd).at(dy_data), db = Tensor(bd).at(db_data);
        require(db.type == dy.type, "the types of dy and db differ");
        require(db.rank == dy.rank && db.shape == dy.per_channel(), "db is not one a channel");
        support(dy.type != CUDNN_DATA_BFLOAT16, "bf16");
        std::vector<float> sums(db.size());
        each(dy.shape, [&](Index i) { sums[i[1]] += dy[i]; });
        each(db.shape, [&](Index i) { db.put(i, sums[i[1]], {alpha, beta}); });
    });
}
