"""Fields that change a result in some fork, and that no handler reads.

They are listed so that a refusal never advises to ignore one.
"""

from __future__ import annotations

_PADS = "pad_type pad_l pad_r pad_t pad_b"
_QUANTISED = (
    "input_scale output_scale weight_scale bias_scale input_zero_point output_zero_point "
    "weight_zero_point bias_zero_point per_channel_scale_weight per_channel_scale_output "
    "saturate quantize_method"
)
_ANY_MESSAGE = "*"

# By fork and message. The message's name lacks its ending, `_param`.
_FIELDS = {
    "Cambricon/caffe": {
        "batch_norm": "use_alpha_beta",
        "convolution": "mean_file mean_value std scale yuv_input input_format same_mode",
        "interp": "align_corners",
        "prior_box": "p_type inner_scale",
        "proposal": "stride im_min_w im_min_h top_num nms_num anchor_num im_h im_w nms_scale "
        "anchor_scale anchor_ratio pvanet_mode enable_softmax nproposal_mode shuffle_channel",
        "psroi_pooling": "no_pad_shift",
        "relu": "upper_limit",
        "upsample": "pad_out_W nearestneighbor_mode",
    },
    "foss-for-synopsys-dwc-arc-processors/synopsys-caffe": {
        _ANY_MESSAGE: f"{_QUANTISED} add_eps_before_sqrt icnet",
        "argmax": "min_first",
        "convolution": f"{_PADS} submanifold_sparse shape_offset",
        "detection_output": "ratio_permute no_permute nbottom arm_conf_no_concat arm_loc_no_concat "
        "tflite_detection tflite_use_regular_nms max_classes_per_detection scale_xywh",
        "eltwise": "axis",
        "interp": "full_zoom_factor",
        "pooling": f"{_PADS} output_shift_instead_division",
        "prior_box": "faceboxes box_width box_height tf yx_order keras",
        "proposal": "anchor_base_size anchor_scale anchor_ratio max_rois rpn_min_size "
        "rpn_nms_thresh",
        "recurrent": "default_initial continue_recur tf_rnn linear_before_reset direction "
        "activations activation_alpha activation_beta",
        "relu": "relu6 maximum minimum",
        "reshape": "pixelshuffler",
    },
    "happynear/caffe-windows": {
        "batch_norm": "disable_mean disable_variance",
        "convolution": "shape_offset",
        "dropout": "sqrt_scale",
        "inner_product": "normalize",
        "psroi_pooling": "operation coeff turn_point",
        "scale": "min_value max_value",
    },
    "intel/caffe": {
        "batch_norm": "use_weight_bias bias_term relu",
        "convolution": "relu negative_slope coeff fusion_type",
        "inner_product": "relu negative_slope",
        "pooling": "kernel_size_3d stride_3d pad_3d avg_include_pad axis",
        "reshape": "pixelshuffler",
        "roi_pooling": "pooled_size",
    },
    "lmb-freiburg/flownet2": {
        "augmentation": "mirror translate translate_x translate_y rotate zoom squeeze gamma "
        "brightness contrast color lmult_pow lmult_mult lmult_add sat_pow sat_mult sat_add "
        "col_pow col_mult col_add col_rotate ladd_pow ladd_mult ladd_add fog_amount fog_size "
        "motion_blur_angle motion_blur_size shadow_angle shadow_distance shadow_strength noise",
    },
    "mzolfaghari/ECO-efficient-video-understanding": {
        "convolution": "dilation_h dilation_w",
        "reduction": "k",
    },
    "NVIDIA/caffe": {"elu": "lambda", "pooling": "torch_pooling"},
    "opencv/opencv": {"detection_output": "normalized_bbox"},
    "openvinotoolkit/training_toolbox_caffe": {
        "argmax": "use_ignore_ids ignore_id",
        "inner_product": "normalize",
        "parameter": "norm_axis",
        "pooling": "dilation",
    },
}


def forks_defining(path: tuple[str, ...]) -> list[str]:
    """Return the names of the forks in which this field of a layer has a meaning."""
    message = path[0].removesuffix("_param")
    return [
        fork
        for fork, fields in _FIELDS.items()
        if path[1:] and any(path[1] in fields.get(x, "").split() for x in (message, _ANY_MESSAGE))
    ]
