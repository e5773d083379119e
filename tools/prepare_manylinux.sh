#!/usr/bin/env bash
# Gives cibuildwheel's container its compilers. GCC 13 is the newest that nvcc 12.6 accepts.
set -euo pipefail

dnf install --assumeyes gcc-toolset-13-gcc-c++
if [ -n "${TORCHFF_CUDA_VERSION:-}" ]; then
  dnf config-manager --add-repo \
    https://developer.download.nvidia.com/compute/cuda/repos/rhel8/x86_64/cuda-rhel8.repo
  version=${TORCHFF_CUDA_VERSION/./-}
  dnf install --assumeyes "cuda-nvcc-$version" "cuda-cudart-devel-$version"
  [ -e /usr/local/cuda ] || ln -s "/usr/local/cuda-$TORCHFF_CUDA_VERSION" /usr/local/cuda
fi
