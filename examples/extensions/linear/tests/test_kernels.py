"""Each kernel beside PyTorch's own, on the CPU and on a GPU if there is one."""

from importlib.util import find_spec

import pytest
import torch
from linear_layer import add_bias, matmul, sum_axis, transpose
from torch.testing import assert_close

BUILT_FOR_CUDA = find_spec("linear_layer._cuda") is not None
HAS_GPU = BUILT_FOR_CUDA and torch.cuda.is_available()
# Empty, within one tile, whole tiles, and just beyond them.
SHAPES = [(0, 3, 2), (3, 0, 2), (3, 2, 0), (1, 1, 1), (16, 64, 16), (17, 67, 5), (3, 5, 259)]
LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.t().contiguous().t(),
    "gapped": lambda a: torch.stack([-a, a], -1)[..., 1],
    "offset": lambda a: torch.stack([-a, a])[1],
    "expanded": lambda a: a[:1].expand(a.shape),
}


@pytest.fixture(params=["cpu", "cuda"] if HAS_GPU else ["cpu"])
def device(request):
    torch.manual_seed(0)
    return request.param


def assert_like_torch(a, b, bias):
    for tiled in (False, True):
        assert_close(matmul(a, b, tiled=tiled), a @ b)
    assert_close(transpose(b), b.T)
    assert_close(add_bias(b, bias), b + bias)
    for axis in (0, 1):
        assert_close(sum_axis(b, axis), b.sum(axis))


def sample(rows, inner, columns, device, dtype=torch.float64):
    shapes = (rows, inner), (inner, columns), (columns,)
    return [torch.rand(shape, dtype=dtype, device=device) - 0.3 for shape in shapes]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(shape, dtype, device):
    assert_like_torch(*sample(*shape, device, dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides(layout, device):
    assert_like_torch(*map(LAYOUTS[layout], sample(5, 18, 7, device)))


@pytest.mark.skipif(not BUILT_FOR_CUDA, reason="built without nvcc")
def test_a_cuda_build_registers_every_kernel():
    for name in ("matmul", "transpose", "add_bias", "sum_axis"):
        assert torch._C._dispatch_has_kernel_for_dispatch_key(f"linear_layer::{name}", "CUDA")


def test_an_infinity_stays_in_its_row_and_column(device):
    a, b, bias = sample(5, 18, 7, device)
    a[1, 0], b[0, 2] = torch.inf, torch.inf
    assert_like_torch(a, b, bias)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: matmul(a, a), "b must have 3 rows, got 2"),
        (lambda a: matmul(a, a.T.double()), "b must have the first argument's dtype"),
        (lambda a: matmul(a, a.T.to("meta")), "must be on the first argument's device"),
        (lambda a: matmul(a[None], a.T), "a must be 2-dimensional, got 3"),
        (lambda a: transpose(a.long()), "a must be float32 or float64, got Long"),
        (lambda a: transpose(a.half()), "a must be float32 or float64, got Half"),
        (lambda a: transpose(a.to_sparse()), "Sparse"),
        (lambda a: add_bias(a, a[:, 0]), "bias must have 3 values, got 2"),
        (lambda a: add_bias(a, a), "bias must be 1-dimensional, got 2"),
        (lambda a: sum_axis(a, -1), "axis must be 0 or 1, got -1"),
    ],
)
def test_bad_arguments_are_refused(call, message, device):
    with pytest.raises(RuntimeError, match=message):
        call(torch.ones(2, 3, device=device))
