import contextlib

import torch


@contextlib.contextmanager
def kernel_threads(count):
    """Sets the size of torch's pool, whatever the processor has."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
