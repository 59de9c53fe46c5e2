"""The functions, constants and structures of oneDNN 3.x that we use."""

import ctypes

from layermark.devices.native import Api


class Version(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
        ("patch", ctypes.c_int),
        ("hash", ctypes.c_char_p),
        ("cpu_runtime", ctypes.c_uint),
        ("gpu_runtime", ctypes.c_uint),
    )


class Argument(ctypes.Structure):
    _fields_ = (("arg", ctypes.c_int), ("memory", ctypes.c_void_p))


class LogicalTensor(ctypes.Structure):
    _fields_ = (
        ("id", ctypes.c_size_t),
        ("ndims", ctypes.c_int),
        ("dims", ctypes.c_int64 * 12),
        ("data_type", ctypes.c_int),
        ("property", ctypes.c_int),
        ("layout_type", ctypes.c_int),
        ("layout", ctypes.c_int64 * 12),
    )


_MEMORY = "dnnl_memory_desc_t"
_TWO, _THREE, _FOUR = (", ".join([_MEMORY] * count) for count in (2, 3, 4))
_PASS, _KIND = "dnnl_prop_kind_t", "dnnl_alg_kind_t"
_HINT = "dnnl_primitive_desc_t"  # the forward pass that a backward pass belongs to
_WINDOW = "int64_t *, int64_t *, int64_t *, int64_t *"

# The parameters of each dnnl_*_primitive_desc_create, between the engine and the attributes.
_PRIMITIVES = {
    "convolution_forward": f"{_PASS}, {_KIND}, {_FOUR}, {_WINDOW}",
    "convolution_backward_data": f"{_KIND}, {_THREE}, {_WINDOW}, {_HINT}",
    "convolution_backward_weights": f"{_KIND}, {_FOUR}, {_WINDOW}, {_HINT}",
    "deconvolution_forward": f"{_PASS}, {_KIND}, {_FOUR}, {_WINDOW}",
    "deconvolution_backward_data": f"{_KIND}, {_THREE}, {_WINDOW}, {_HINT}",
    "deconvolution_backward_weights": f"{_KIND}, {_FOUR}, {_WINDOW}, {_HINT}",
    "inner_product_forward": f"{_PASS}, {_FOUR}",
    "inner_product_backward_data": f"{_THREE}, {_HINT}",
    "inner_product_backward_weights": f"{_FOUR}, {_HINT}",
    "pooling_forward": f"{_PASS}, {_KIND}, {_TWO}, int64_t *, {_WINDOW}",
    "pooling_backward": f"{_KIND}, {_TWO}, int64_t *, {_WINDOW}, {_HINT}",
    "lrn_forward": f"{_PASS}, {_KIND}, {_TWO}, int64_t, float, float, float",
    "lrn_backward": f"{_KIND}, {_THREE}, int64_t, float, float, float, {_HINT}",
    "eltwise_forward": f"{_PASS}, {_KIND}, {_TWO}, float, float",
    "eltwise_backward": f"{_KIND}, {_THREE}, float, float, {_HINT}",
    "softmax_forward": f"{_PASS}, {_KIND}, {_TWO}, int",
    "softmax_backward": f"{_KIND}, {_THREE}, int, {_HINT}",
    "batch_normalization_forward": f"{_PASS}, {_TWO}, float, unsigned",
    "batch_normalization_backward": f"{_PASS}, {_THREE}, float, unsigned, {_HINT}",
    "layer_normalization_forward": f"{_PASS}, {_THREE}, float, unsigned",
    "layer_normalization_backward": f"{_PASS}, {_FOUR}, float, unsigned, {_HINT}",
    "group_normalization_forward": f"{_PASS}, {_TWO}, int64_t, float, unsigned",
    "group_normalization_backward": f"{_PASS}, {_THREE}, int64_t, float, unsigned, {_HINT}",
    "resampling_forward": f"{_PASS}, {_KIND}, float *, {_TWO}",
    "resampling_backward": f"{_KIND}, float *, {_TWO}, {_HINT}",
    "reduction": f"{_KIND}, {_TWO}, float, float",
    "concat": f"{_MEMORY}, int, int, {_MEMORY} *",
    "sum": f"{_MEMORY}, int, float *, {_MEMORY} *",
    "binary": f"{_KIND}, {_THREE}",
    "matmul": _FOUR,
}

# The version that brought what 3.2 lacks. A function is looked up only when it is called.
SINCE = {"dnnl_group_normalization": (3, 3), "dnnl_rms_norm": (3, 9)}
SINCE |= dict.fromkeys(("get_scratchpad_logical_tensor", "execute_v2"), (3, 13))
SINCE |= dict.fromkeys(("dnnl_f8_", "fpmath_mode_v2", "attr_set_scales("), (3, 4))
SINCE |= {"dnnl_s4": (3, 5)}

_CREATORS = "".join(
    f"""dnnl_status_t dnnl_{name}_primitive_desc_create(
        dnnl_primitive_desc_t *, dnnl_engine_t, {parameters}, dnnl_primitive_attr_t);"""
    for name, parameters in _PRIMITIVES.items()
)

_DESTROYERS = "".join(
    f"dnnl_status_t dnnl_{kind}_destroy(dnnl_{kind}_t);"
    for kind in (
        "memory_desc",
        "memory",
        "primitive_attr",
        "post_ops",
        "primitive_desc",
        "primitive",
        *("graph_op", "graph_graph", "graph_partition", "graph_compiled_partition", "graph_tensor"),
    )
)

_LOGICAL, _COMPILED = "dnnl_graph_logical_tensor_t *", "dnnl_graph_compiled_partition_t"
_GRAPH_API = f"""
    dnnl_status_t dnnl_graph_logical_tensor_init_with_dims({_LOGICAL}, size_t, dnnl_data_type_t,
        int, int64_t *, dnnl_graph_layout_type_t, dnnl_graph_tensor_property_t);
    dnnl_status_t dnnl_graph_logical_tensor_get_mem_size({_LOGICAL}, size_t *);
    dnnl_status_t dnnl_graph_tensor_create(
        dnnl_graph_tensor_t *, {_LOGICAL}, dnnl_engine_t, void *);
    dnnl_status_t dnnl_graph_op_create(dnnl_graph_op_t *, size_t, dnnl_graph_op_kind_t, char *);
    dnnl_status_t dnnl_graph_op_add_input(dnnl_graph_op_t, {_LOGICAL});
    dnnl_status_t dnnl_graph_op_add_output(dnnl_graph_op_t, {_LOGICAL});
    dnnl_status_t dnnl_graph_op_set_attr_bool(
        dnnl_graph_op_t, dnnl_graph_op_attr_t, uint8_t *, size_t);
    dnnl_status_t dnnl_graph_op_set_attr_s64(
        dnnl_graph_op_t, dnnl_graph_op_attr_t, int64_t *, size_t);
    dnnl_status_t dnnl_graph_graph_create_with_fpmath_mode(
        dnnl_graph_graph_t *, dnnl_engine_kind_t, dnnl_fpmath_mode_t);
    dnnl_status_t dnnl_graph_add_op(dnnl_graph_graph_t, dnnl_graph_op_t);
    dnnl_status_t dnnl_graph_graph_finalize(dnnl_graph_graph_t);
    dnnl_status_t dnnl_graph_graph_filter(dnnl_graph_graph_t, dnnl_graph_partition_policy_t);
    dnnl_status_t dnnl_graph_graph_get_partition_num(dnnl_graph_graph_t, size_t *);
    dnnl_status_t dnnl_graph_graph_get_partitions(
        dnnl_graph_graph_t, size_t, dnnl_graph_partition_t *);
    dnnl_status_t dnnl_graph_partition_is_supported(dnnl_graph_partition_t, uint8_t *);
    dnnl_status_t dnnl_graph_partition_compile(dnnl_graph_partition_t, {_COMPILED},
        size_t, {_LOGICAL} *, size_t, {_LOGICAL} *, dnnl_engine_t);
    dnnl_status_t dnnl_graph_set_compiled_partition_cache_capacity(int);
    dnnl_status_t dnnl_graph_compiled_partition_create({_COMPILED} *, dnnl_graph_partition_t);
    dnnl_status_t dnnl_graph_compiled_partition_get_scratchpad_logical_tensor(
        {_COMPILED}, {_LOGICAL});
    dnnl_status_t dnnl_graph_compiled_partition_execute_v2({_COMPILED}, dnnl_stream_t,
        size_t, dnnl_graph_tensor_t *, size_t, dnnl_graph_tensor_t *, dnnl_graph_tensor_t);
"""

DNNL = Api(
    declarations=f"""
    dnnl_version_t * dnnl_version();
    dnnl_status_t dnnl_engine_create(dnnl_engine_t *, dnnl_engine_kind_t, size_t);
    dnnl_status_t dnnl_stream_create(dnnl_stream_t *, dnnl_engine_t, unsigned);
    dnnl_status_t dnnl_stream_wait(dnnl_stream_t);
    dnnl_status_t dnnl_set_primitive_cache_capacity(int);

    dnnl_status_t dnnl_memory_desc_create_with_tag(
        {_MEMORY} *, int, int64_t *, dnnl_data_type_t, dnnl_format_tag_t);
    dnnl_status_t dnnl_memory_desc_create_with_strides(
        {_MEMORY} *, int, int64_t *, dnnl_data_type_t, int64_t *);
    dnnl_status_t dnnl_memory_desc_create_submemory({_MEMORY} *, {_MEMORY}, int64_t *, int64_t *);
    dnnl_status_t dnnl_memory_desc_query({_MEMORY}, dnnl_query_t, void *);
    size_t dnnl_memory_desc_get_size({_MEMORY});
    int dnnl_memory_desc_equal({_TWO});
    dnnl_status_t dnnl_memory_create(dnnl_memory_t *, {_MEMORY}, dnnl_engine_t, void *);
    dnnl_status_t dnnl_memory_get_data_handle(dnnl_memory_t, void * *);
    dnnl_status_t dnnl_memory_map_data(dnnl_memory_t, void * *);
    dnnl_status_t dnnl_memory_unmap_data(dnnl_memory_t, void *);

    dnnl_status_t dnnl_primitive_attr_create(dnnl_primitive_attr_t *);
    dnnl_status_t dnnl_primitive_attr_set_fpmath_mode(dnnl_primitive_attr_t, dnnl_fpmath_mode_t);
    dnnl_status_t dnnl_primitive_attr_set_fpmath_mode_v2(
        dnnl_primitive_attr_t, dnnl_fpmath_mode_t, int);
    dnnl_status_t dnnl_primitive_attr_set_scales(
        dnnl_primitive_attr_t, int, int, int, int64_t *, dnnl_data_type_t);
    dnnl_status_t dnnl_primitive_attr_set_scratchpad_mode(
        dnnl_primitive_attr_t, dnnl_scratchpad_mode_t);
    dnnl_status_t dnnl_primitive_attr_set_post_ops(dnnl_primitive_attr_t, dnnl_post_ops_t);
    dnnl_status_t dnnl_primitive_attr_set_scales_mask(dnnl_primitive_attr_t, int, int);
    dnnl_status_t dnnl_primitive_attr_set_zero_points_mask(dnnl_primitive_attr_t, int, int);
    dnnl_status_t dnnl_post_ops_create(dnnl_post_ops_t *);
    dnnl_status_t dnnl_post_ops_append_eltwise(dnnl_post_ops_t, {_KIND}, float, float);
    dnnl_status_t dnnl_post_ops_append_binary(dnnl_post_ops_t, {_KIND}, {_MEMORY});

    {_CREATORS}
    dnnl_status_t dnnl_reorder_primitive_desc_create(dnnl_primitive_desc_t *,
        {_MEMORY}, dnnl_engine_t, {_MEMORY}, dnnl_engine_t, dnnl_primitive_attr_t);
    dnnl_status_t dnnl_primitive_desc_next_impl(dnnl_primitive_desc_t);
    dnnl_status_t dnnl_primitive_desc_query(dnnl_primitive_desc_t, dnnl_query_t, int, void *);
    {_MEMORY} dnnl_primitive_desc_query_md(dnnl_primitive_desc_t, dnnl_query_t, int);
    dnnl_status_t dnnl_primitive_create(dnnl_primitive_t *, dnnl_primitive_desc_t);
    dnnl_status_t dnnl_primitive_execute(dnnl_primitive_t, dnnl_stream_t, int, dnnl_exec_arg_t *);
    {_GRAPH_API}
    {_DESTROYERS}
    """,
    status="dnnl_status_t",
    enums={
        "dnnl_status_t": {
            "dnnl_out_of_memory": 1,
            "dnnl_invalid_arguments": 2,
            "dnnl_unimplemented": 3,
            "dnnl_last_impl_reached": 4,
            "dnnl_runtime_error": 5,
        },
        "dnnl_engine_kind_t": {"dnnl_cpu": 1},
        "dnnl_stream_flags_t": {"dnnl_stream_in_order": 1},
        "dnnl_data_type_t": {
            "dnnl_f16": 1,
            "dnnl_bf16": 2,
            "dnnl_f32": 3,
            "dnnl_s32": 4,
            "dnnl_s8": 5,
            "dnnl_u8": 6,
            "dnnl_f8_e5m2": 9,
            "dnnl_f8_e4m3": 10,
            "dnnl_s4": 11,
        },
        "dnnl_format_tag_t": {
            "dnnl_format_tag_any": 1,
            "dnnl_a": 2,
            "dnnl_ab": 3,
            "dnnl_abc": 4,
            "dnnl_abcd": 5,
            "dnnl_abcde": 6,
            "dnnl_abcdef": 7,
            "dnnl_ba": 14,
            "dnnl_acb": 15,
            "dnnl_abdc": 20,
            "dnnl_nchw": 5,
            "dnnl_nhwc": 22,
            "dnnl_nChw16c": 78,
            "dnnl_nChw8c": 102,
            "dnnl_ncdhw": 6,
            "dnnl_ndhwc": 33,
            "dnnl_nCdhw16c": 121,
            "dnnl_nCdhw8c": 142,
        },
        "dnnl_query_t": {
            "dnnl_query_impl_info_str": 8,
            "dnnl_query_exec_arg_md": 255,
            "dnnl_query_ndims_s32": 256,
            "dnnl_query_dims": 257,
        },
        "dnnl_fpmath_mode_t": {
            "dnnl_fpmath_mode_strict": 0,
            "dnnl_fpmath_mode_bf16": 1,
            "dnnl_fpmath_mode_f16": 2,
        },
        "dnnl_scratchpad_mode_t": {"dnnl_scratchpad_mode_user": 1},
        "dnnl_prop_kind_t": {
            "dnnl_forward_training": 64,
            "dnnl_forward_inference": 96,
            "dnnl_backward": 128,
        },
        "dnnl_normalization_flags_t": {
            "dnnl_use_global_stats": 1,
            "dnnl_use_scale": 2,
            "dnnl_use_shift": 4,
            "dnnl_rms_norm": 0x20,
        },
        "dnnl_alg_kind_t": {
            "dnnl_convolution_direct": 0x1,
            "dnnl_deconvolution_direct": 0xA,
            "dnnl_eltwise_relu": 0x20,
            "dnnl_eltwise_tanh": 0x21,
            "dnnl_eltwise_elu": 0x22,
            "dnnl_eltwise_square": 0x23,
            "dnnl_eltwise_abs": 0x24,
            "dnnl_eltwise_linear": 0x26,
            "dnnl_eltwise_soft_relu": 0x27,
            "dnnl_eltwise_hardsigmoid": 0x28,
            "dnnl_eltwise_logistic": 0x29,
            "dnnl_eltwise_exp": 0x2A,
            "dnnl_eltwise_gelu_tanh": 0x2B,
            "dnnl_eltwise_swish": 0x2C,
            "dnnl_eltwise_log": 0x2D,
            "dnnl_eltwise_clip_v2": 0x2F,
            "dnnl_eltwise_pow": 0x30,
            "dnnl_eltwise_gelu_erf": 0x31,
            "dnnl_eltwise_hardswish": 0x34,
            "dnnl_pooling_max": 0x1FF,
            "dnnl_pooling_avg_include_padding": 0x2FF,
            "dnnl_pooling_avg_exclude_padding": 0x3FF,
            "dnnl_lrn_across_channels": 0xAFF,
            "dnnl_lrn_within_channel": 0xBFF,
            "dnnl_binary_add": 0x1FFF0,
            "dnnl_binary_mul": 0x1FFF1,
            "dnnl_binary_max": 0x1FFF2,
            "dnnl_binary_min": 0x1FFF3,
            "dnnl_binary_div": 0x1FFF4,
            "dnnl_binary_sub": 0x1FFF5,
            "dnnl_binary_gt": 0x1FFF7,
            "dnnl_binary_le": 0x1FFF8,
            "dnnl_resampling_nearest": 0x2FFF0,
            "dnnl_resampling_linear": 0x2FFF1,
            "dnnl_reduction_max": 0x2FFF2,
            "dnnl_reduction_min": 0x2FFF3,
            "dnnl_reduction_sum": 0x2FFF4,
            "dnnl_reduction_mul": 0x2FFF5,
            "dnnl_reduction_mean": 0x2FFF6,
            "dnnl_softmax_accurate": 0x30000,
            "dnnl_softmax_log": 0x30001,
        },
        "dnnl_graph_layout_type_t": {"dnnl_graph_layout_type_strided": 2},
        "dnnl_graph_tensor_property_t": {"dnnl_graph_tensor_property_variable": 1},
        "dnnl_graph_partition_policy_t": {"dnnl_graph_partition_policy_fusion": 1},
        "dnnl_graph_op_kind_t": {
            "dnnl_graph_op_add": 2,
            "dnnl_graph_op_matmul": 39,
            "dnnl_graph_op_multiply": 46,
            "dnnl_graph_op_softmax": 64,
        },
        "dnnl_graph_op_attr_t": {
            "dnnl_graph_op_attr_axis": 0x30,
            "dnnl_graph_op_attr_transpose_b": 0x66,
        },
    },
    structs={
        "dnnl_version_t": Version,
        "dnnl_exec_arg_t": Argument,
        "dnnl_graph_logical_tensor_t": LogicalTensor,
    },
    macros={
        "DNNL_RUNTIME_SEQ": 1,
        "DNNL_RUNTIME_OMP": 2,
        "DNNL_ARG_SRC": 1,
        "DNNL_ARG_SRC_1": 2,
        "DNNL_ARG_DST": 17,
        "DNNL_ARG_WEIGHTS": 33,
        "DNNL_ARG_BIAS": 41,
        "DNNL_ARG_MEAN": 49,
        "DNNL_ARG_VARIANCE": 50,
        "DNNL_ARG_SCALE": 51,
        "DNNL_ARG_SHIFT": 52,
        "DNNL_ARG_WORKSPACE": 64,
        "DNNL_ARG_SCRATCHPAD": 80,
        "DNNL_ARG_DIFF_SRC": 129,
        "DNNL_ARG_DIFF_DST": 145,
        "DNNL_ARG_DIFF_WEIGHTS": 161,
        "DNNL_ARG_DIFF_BIAS": 169,
        "DNNL_ARG_DIFF_SCALE": 255,
        "DNNL_ARG_DIFF_SHIFT": 256,
        "DNNL_ARG_MULTIPLE_SRC": 1024,
        "DNNL_ARG_ATTR_SCALES": 4096,
        "DNNL_ARG_ATTR_ZERO_POINTS": 8192,
        "DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE": 32768,
    },
)
