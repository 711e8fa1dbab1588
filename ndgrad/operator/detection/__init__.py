"""The operators of object detectors: boxes, anchors, suppression and regions of interest."""
