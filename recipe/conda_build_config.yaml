python:
  - "3.12"
cuda_compiler:
  - cuda-nvcc
cuda_compiler_version:
  - None
  - "12.9"  # [linux64]
  - "13.0"  # [linux64]
cuda_architectures:
  - None
  - 7.0;7.5;8.0;9.0;10.0;12.0+PTX  # [linux64]
  - 7.5;8.0;9.0;10.0;12.0+PTX  # [linux64]
zip_keys:
  - - cuda_compiler_version
    - cuda_architectures

cxx_compiler:
  - gxx  # [linux]
  - clangxx  # [osx]
cxx_compiler_version:
  - "14"  # [linux]
  - "19"  # [osx]
c_stdlib:
  - sysroot  # [linux]
  - macosx_deployment_target  # [osx]
c_stdlib_version:
  - "2.28"  # [linux]
  - "11.0"  # [osx]
