// The layers without weights, whose backward passes rely on the y that they are handed.
#include <algorithm>
#include <cmath>
#include <vector>

#include "double.h"

namespace {

struct Pooling {
    cudnnPoolingMode_t mode;
    int window[3], pad[3], stride[3];

    Pooling(cudnnPoolingDescriptor_t descriptor, const Tensor &x, const Tensor &y) {
        cudnnNanPropagation_t nans;
        int rank;
        must(cudnnGetPoolingNdDescriptor(descriptor, 3, &mode, &nans, &rank, window, pad, stride));
        if (rank == 2) pad[2] = 0, stride[2] = window[2] = 1;
        require(x.type == y.type, "the types of x and y differ");
        require(x.rank == rank + 2 && y.rank == x.rank, "the ranks differ");
        // y may be higher or wider than the library advises: it sets the number of windows.
        require(x.shape[0] == y.shape[0] && x.shape[1] == y.shape[1], "n or c differs");
        for (int a : {0, 1, 2}) support(pad[a] < window[a], "padding as large as the window");
    }

    std::vector<Index> covered(const Tensor &x, Index out) const {
        std::vector<Index> cells;
        each({1, 1, window[0], window[1], window[2]}, [&](Index tap) {
            Index in = out;
            for (int axis : {2, 3, 4}) {
                in[axis] = out[axis] * stride[axis - 2] - pad[axis - 2] + tap[axis];
                if (in[axis] < 0 || in[axis] >= x.shape[axis]) return;
            }
            cells.push_back(in);
        });
        require(!cells.empty(), "a window meets no element");
        return cells;
    }

    // Padding counts only as far as the descriptor states it, however far a window reaches.
    double divisor(const Tensor &x, Index out) const {
        if (mode != CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING) return covered(x, out).size();
        auto counted = [&](int a) {
            return std::min(window[a], x.shape[2 + a] + 2 * pad[a] - out[2 + a] * stride[a]);
        };
        return counted(0) * counted(1) * counted(2);
    }
};

struct Lrn {
    unsigned size;
    double alpha, beta, k;

    Lrn(cudnnLRNDescriptor_t descriptor, cudnnLRNMode_t mode, const Tensor &x) {
        must(cudnnGetLRNDescriptor(descriptor, &size, &alpha, &beta, &k));
        require(mode == CUDNN_LRN_CROSS_CHANNEL_DIM1, "no such mode");
        support(x.type != CUDNN_DATA_BFLOAT16, "bf16");
        support(x.rank == 4 || x.is_nchw(), "NDHWC");
    }

    std::vector<Index> window(const Tensor &x, Index centre) const {
        std::vector<Index> cells;
        int first = centre[1] - int(size - 1) / 2;
        for (int c = std::max(first, 0); c < std::min<int>(first + size, x.shape[1]); ++c)
            cells.push_back({centre[0], c, centre[2], centre[3], centre[4]});
        return cells;
    }

    double base(const Tensor &x, Index centre) const {
        double squares = 0;
        for (Index i : window(x, centre)) squares += x[i] * x[i];
        return k + alpha / size * squares;
    }
};

struct Activation {
    cudnnActivationMode_t mode;
    double coef, beta;

    explicit Activation(cudnnActivationDescriptor_t descriptor) {
        cudnnNanPropagation_t nans;
        must(cudnnGetActivationDescriptor(descriptor, &mode, &nans, &coef));
        must(cudnnGetActivationDescriptorSwishBeta(descriptor, &beta));
    }

    double value(double x) const {
        if (mode == CUDNN_ACTIVATION_SIGMOID) return 1 / (1 + std::exp(-x));
        if (mode == CUDNN_ACTIVATION_TANH) return std::tanh(x);
        if (mode == CUDNN_ACTIVATION_RELU) return std::max(x, 0.0);
        if (mode == CUDNN_ACTIVATION_ELU) return x > 0 ? x : coef * std::expm1(x);
        if (mode == CUDNN_ACTIVATION_SWISH) return x / (1 + std::exp(-beta * x));
        require(mode == CUDNN_ACTIVATION_CLIPPED_RELU, "no such function");
        return std::clamp(x, 0.0, coef);
    }

    double slope(double x, double y) const {
        if (mode == CUDNN_ACTIVATION_SIGMOID) return y * (1 - y);
        if (mode == CUDNN_ACTIVATION_TANH) return 1 - y * y;
        if (mode == CUDNN_ACTIVATION_ELU) return y > 0 ? 1 : y + coef;
        if (mode == CUDNN_ACTIVATION_SWISH) {
            double share = 1 / (1 + std::exp(-beta * x));
            return share * (1 + beta * x * (1 - share));
        }
        return y > 0 && (mode == CUDNN_ACTIVATION_RELU || x < coef);
    }
};

// Each set of elements whose shares add up to one.
void each_distribution(cudnnSoftmaxMode_t mode, Index shape,
                       const std::function<void(const std::vector<Index> &)> &visit) {
    Index across = shape, within = {1, 1, 1, 1, 1};
    for (int axis = 1; axis < (mode == CUDNN_SOFTMAX_MODE_INSTANCE ? 5 : 2); ++axis)
        std::swap(across[axis], within[axis]);
    each(across, [&](Index first) {
        std::vector<Index> cells;
        each(within, [&](Index i) {
            for (int axis = 0; axis < 5; ++axis) i[axis] += first[axis];
            cells.push_back(i);
        });
        visit(cells);
    });
}

}  // namespace

#define BACKWARD_OPERANDS                                                                      \
    const void *alpha, cudnnTensorDescriptor_t yd, const void *y_data,                         \
        cudnnTensorDescriptor_t dyd, const void *dy_data, cudnnTensorDescriptor_t xd,          \
        const void *x_data, const void *beta, cudnnTensorDescriptor_t dxd, void *dx_data

cudnnStatus_t cudnnPoolingForward(
    cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor, FORWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), y = Tensor(yd).at(y_data);
        Pooling pooling(descriptor, x, y);
        each(y.shape, [&](Index out) {
            auto cells = pooling.covered(x, out);
            double most = -INFINITY, sum = 0;
            for (Index i : cells) most = std::max(most, x[i]), sum += x[i];
            double mean = sum / pooling.divisor(x, out);
            y.put(out, pooling.mode == CUDNN_POOLING_MAX ? most : mean, {alpha, beta});
        });
    });
}

cudnnStatus_t cudnnPoolingBackward(
    cudnnHandle_t handle, cudnnPoolingDescriptor_t descriptor, BACKWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), dx = Tensor(dxd).at(dx_data);
        Tensor y = Tensor(yd).at(y_data), dy = Tensor(dyd).at(dy_data);
        x.require_like(dx), y.require_like(dy);
        Pooling pooling(descriptor, x, y);
        std::vector<double> sums(dx.size());
        each(y.shape, [&](Index out) {
            auto cells = pooling.covered(x, out);
            for (Index i : cells) {
                if (pooling.mode != CUDNN_POOLING_MAX) {
                    sums[dx.offset(i)] += dy[out] / pooling.divisor(x, out);
                } else if (x[i] == y[out]) {
                    sums[dx.offset(i)] += dy[out];
                    break;  // of equal maxima, one takes all
                }
            }
        });
        each(dx.shape, [&](Index i) { dx.put(i, sums[dx.offset(i)], {alpha, beta}); });
    });
}

cudnnStatus_t cudnnLRNCrossChannelForward(
    cudnnHandle_t handle, cudnnLRNDescriptor_t descriptor, cudnnLRNMode_t mode, FORWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), y = Tensor(yd).at(y_data);
        x.require_like(y);
        Lrn lrn(descriptor, mode, x);
        each(x.shape, [&](Index i) {
            y.put(i, x[i] / std::pow(lrn.base(x, i), lrn.beta), {alpha, beta});
        });
    });
}

cudnnStatus_t cudnnLRNCrossChannelBackward(
    cudnnHandle_t handle, cudnnLRNDescriptor_t descriptor, cudnnLRNMode_t mode, BACKWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), dx = Tensor(dxd).at(dx_data);
        Tensor y = Tensor(yd).at(y_data), dy = Tensor(dyd).at(dy_data);
        for (const Tensor &other : {dx, y, dy}) x.require_like(other);
        Lrn lrn(descriptor, mode, x);
        std::vector<double> sums(dx.size());
        each(x.shape, [&](Index out) {
            double base = lrn.base(x, out);
            sums[dx.offset(out)] += dy[out] / std::pow(base, lrn.beta);
            double through_base = -lrn.beta * dy[out] * y[out] / base;
            for (Index i : lrn.window(x, out))
                sums[dx.offset(i)] += through_base * 2 * lrn.alpha / lrn.size * x[i];
        });
        each(dx.shape, [&](Index i) { dx.put(i, sums[dx.offset(i)], {alpha, beta}); });
    });
}

cudnnStatus_t cudnnActivationForward(
    cudnnHandle_t handle, cudnnActivationDescriptor_t descriptor, FORWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), y = Tensor(yd).at(y_data);
        x.require_like(y);
        Activation activation(descriptor);
        each(x.shape, [&](Index i) { y.put(i, activation.value(x[i]), {alpha, beta}); });
    });
}

cudnnStatus_t cudnnActivationBackward(
    cudnnHandle_t handle, cudnnActivationDescriptor_t descriptor, BACKWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), dx = Tensor(dxd).at(dx_data);
        Tensor y = Tensor(yd).at(y_data), dy = Tensor(dyd).at(dy_data);
        for (const Tensor &other : {dx, y, dy}) x.require_like(other);
        Activation activation(descriptor);
        each(x.shape, [&](Index i) {
            dx.put(i, dy[i] * activation.slope(x[i], y[i]), {alpha, beta});
        });
    });
}

cudnnStatus_t cudnnSoftmaxForward(
    cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm, cudnnSoftmaxMode_t mode,
    FORWARD_OPERANDS) {
    return launch(handle, [=] {
        Tensor x = Tensor(xd).at(x_data), y = Tensor(yd).at(y_data);
        x.require_like(y);
        require(x.rank == 4 || x.is_nchw(), "NDHWC, which is reported to come out wrong");
        each_distribution(mode, x.shape, [&](const std::vector<Index> &cells) {
            double total = 0;
            for (Index i : cells) total += std::exp(x[i]);
            for (Index i : cells) {
                double share = std::exp(x[i]) / total;
                y.put(i, algorithm == CUDNN_SOFTMAX_LOG ? std::log(share) : share, {alpha, beta});
            }
        });
    });
}

cudnnStatus_t cudnnSoftmaxBackward(
    cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm, cudnnSoftmaxMode_t mode,
    const void *alpha, cudnnTensorDescriptor_t yd, const void *y_data, cudnnTensorDescriptor_t dyd,
    const void *dy_data, const void *beta, cudnnTensorDescriptor_t dxd, void *dx_data) {
    return launch(handle, [=] {
        Tensor y = Tensor(yd).at(y_data), dy = Tensor(dyd).at(dy_data);
        Tensor dx = Tensor(dxd).at(dx_data);
        y.require_like(dy), y.require_like(dx);
        bool is_log = algorithm == CUDNN_SOFTMAX_LOG;
        each_distribution(mode, y.shape, [&](const std::vector<Index> &cells) {
            double total = 0;
            for (Index i : cells) total += is_log ? dy[i] : dy[i] * y[i];
            for (Index i : cells) {
                double slope = is_log ? dy[i] - std::exp(y[i]) * total : y[i] * (dy[i] - total);
                dx.put(i, slope, {alpha, beta});
            }
        });
    });
}
