"""Susperregi et al.'s multiclassifier: is somebody there? Only `training` needs scikit-learn."""
