from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    ext_modules=[CppExtension("lltm._native", ["csrc/lltm.cpp"])],
    cmdclass={"build_ext": BuildExtension},
)
