"""A model inside other programs. Import the module for the one that you use:

`torchff.interop.ase`, `torchff.interop.openmm`, `torchff.interop.torchscript` or
`torchff.interop.torchsim`.
"""
