"""YOLACT and YOLACT++ (Bolya et al. 2019, 2020), with the published checkpoints' tensor names."""
