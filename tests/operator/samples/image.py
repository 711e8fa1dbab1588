from ndgrad import random
from ndgrad.ndarray import image
from tests.operator.sample import Sample, normal, uniform

PICTURE, BATCH = normal(4, 5, 3), normal(2, 4, 5, 3)
BYTES = {"order": 0, "dtypes": ("uint8",)}
FIXED = {"min_factor": 0.7, "max_factor": 0.7, "order": 1}


def seeded_flips(x):
    random.seed(2)  # with which both flip
    return image.random_flip_top_bottom(image.random_flip_left_right(x))


def magnified_to_tensor(x):
    """The result is float32, in which only a large step makes a difference."""
    return image.to_tensor(x * 1e6)


SAMPLES = [
    Sample(seeded_flips, PICTURE),
    Sample(magnified_to_tensor, uniform(0, 1e-6, 4, 5, 3), order=1, dtypes=("float64",)),
    *(Sample(image.resize, PICTURE, size=(7, 3), interp=code) for code in range(5)),
    Sample(image.resize, BATCH, size=3, keep_ratio=True, interp=3),
    Sample(image.crop, BATCH, x=1, y=2, width=3, height=2),
    Sample(image.flip_left_right, PICTURE),
    Sample(image.flip_top_bottom, BATCH),
    Sample(image.random_flip_left_right, PICTURE, order=0, random=True),
    Sample(image.random_flip_top_bottom, PICTURE, order=0, random=True),
    Sample(image.to_tensor, uniform(0, 255, 2, 4, 5, 3), **BYTES),
    Sample(image.normalize, normal(3, 4, 5), mean=(0.1, 0.2, 0.3), std=0.5),
    Sample(image.random_brightness, PICTURE, **FIXED),
    Sample(image.random_contrast, BATCH, **FIXED),
    Sample(image.random_saturation, PICTURE, **FIXED),
    Sample(image.random_hue, uniform(0, 1, 4, 5, 3), **FIXED),
    Sample(
        image.random_color_jitter, PICTURE, brightness=0, contrast=0, saturation=0, hue=0, order=1
    ),
    Sample(image.adjust_lighting, PICTURE, alpha=(0.1, 0.2, 0.3), order=1),
    Sample(image.random_lighting, PICTURE, alpha_std=0, order=1),
]
