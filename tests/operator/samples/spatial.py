from ndgrad import nd
from tests.operator.sample import Sample, fixed, normal, positive

SAMPLES = [
    Sample(
        nd.Convolution,
        normal(2, 2, 5, 4),
        normal(3, 2, 3, 2),
        normal(3),
        kernel=(3, 2),
        pad=(1, 0),
        num_filter=3,
    ),
    Sample(
        nd.Convolution,
        normal(2, 7, 4),
        normal(6, 2, 2),
        kernel=(2,),
        stride=(2,),
        dilate=(3,),
        pad=(1,),
        num_filter=6,
        num_group=2,
        no_bias=True,
        layout="NWC",
    ),
    Sample(
        nd.Convolution,
        normal(1, 2, 3, 4, 4),
        normal(2, 1, 2, 2, 3),
        normal(2),
        kernel=(2, 2, 3),
        stride=(1, 2, 1),
        pad=(0, 1, 1),
        num_filter=2,
        num_group=2,
    ),
    Sample(
        nd.Deconvolution,
        normal(2, 4, 3, 2),
        normal(4, 3, 3, 2),
        normal(6),
        kernel=(3, 2),
        stride=(2, 3),
        pad=(1, 0),
        adj=(1, 2),
        num_filter=6,
        num_group=2,
        no_bias=False,
    ),
    Sample(
        nd.Deconvolution,
        normal(2, 4, 2),
        normal(2, 3, 3),
        kernel=(3,),
        stride=(2,),
        target_shape=(6,),
        num_filter=3,
        layout="NWC",
    ),
    *(
        Sample(nd.Pooling, positive(2, 2, 5, 4), pool_type=kind, p_value=p, **options)
        for kind, p in (("max", None), ("avg", None), ("lp", 2), ("lp", 3))
        for options in (
            {"kernel": (3, 2), "stride": (2, 3), "pad": (1, 0), "pooling_convention": "full"},
            {"global_pool": True, "layout": "NHWC"},
        )
    ),
    Sample(nd.Pooling, normal(2, 2, 7), kernel=(3,), pool_type="sum", pooling_convention="same"),
    Sample(nd.max_pool3d, normal(1, 2, 3, 4, 5), pool_size=(2, 3, 2), strides=2, padding="SAME"),
    Sample(nd.avg_pool3d, normal(1, 3, 4, 3, 2), pool_size=2, padding=(1, 0, 1), layout="NDHWC"),
    Sample(nd.UpSampling, normal(2, 2, 2, 3), scale=3, sample_type="nearest"),
    *(
        Sample(
            nd.UpSampling,
            normal(1, 2, 2, 4),
            normal(1, 2, 1, 2),
            scale=2,
            sample_type="nearest",
            multi_input_mode=mode,
        )
        for mode in ("concat", "sum")
    ),
    Sample(nd.UpSampling, normal(2, 2, 2, 3), normal(2, 1, 4, 4), scale=2, sample_type="bilinear"),
    *(
        Sample(nd.contrib.AdaptiveAvgPooling2D, normal(2, 2, 4, 6), output_size=size)
        for size in (2, (3, 7))
    ),
    Sample(nd.contrib.BilinearResize2D, normal(2, 2, 3, 7), height=5, width=3),
    Sample(
        nd.contrib.BilinearResize2D,
        normal(1, 2, 5, 2),
        normal(1, 1, 2, 5),
        mode="like",
        align_corners=False,
    ),
    Sample(nd.dilate, normal(2, 3, 2), strides=(1, 3, 2)),
    Sample(nd.scale_shift, normal(2, 3, 4), normal(3), normal(3)),
    Sample(nd.binarize_pack, normal(2, 64, 3), axis=1, order=0),
    Sample(
        nd.binary_dense,
        fixed([[5, -7], [0, -1]], "int32"),
        fixed([[1, 2], [-9, 4], [0, -1]], "int32"),
        order=0,
    ),
]
