"""`nd.image`: operators on images with their channels last, alone or in a batch."""

from ndgrad.operator.image import colour, geometry, resampling, tensors

__all__ = [
    "adjust_lighting", "crop", "flip_left_right", "flip_top_bottom", "normalize",
    "random_brightness", "random_color_jitter", "random_contrast", "random_flip_left_right",
    "random_flip_top_bottom", "random_hue", "random_lighting", "random_saturation", "resize",
    "to_tensor",
]  # fmt: skip

adjust_lighting = colour.image_adjust_lighting
random_brightness = colour.image_random_brightness
random_color_jitter = colour.image_random_color_jitter
random_contrast = colour.image_random_contrast
random_hue = colour.image_random_hue
random_lighting = colour.image_random_lighting
random_saturation = colour.image_random_saturation
crop = geometry.image_crop
flip_left_right = geometry.image_flip_left_right
flip_top_bottom = geometry.image_flip_top_bottom
random_flip_left_right = geometry.image_random_flip_left_right
random_flip_top_bottom = geometry.image_random_flip_top_bottom
resize = resampling.image_resize
normalize = tensors.image_normalize
to_tensor = tensors.image_to_tensor
