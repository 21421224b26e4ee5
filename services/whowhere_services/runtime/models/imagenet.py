"""Holds the normalisation of pixels that networks pretrained on ImageNet expect."""

# These are the mean and the standard deviation of R, G and B, on a scale from 0 to 1.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
