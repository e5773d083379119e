"""What the emulator lacks: real graphs, streams, and the CPU kernels beside the CUDA ones."""

import pytest
import torch
from ops.cases import SKIN, each_case, each_precision
from ops.compare import TOLERANCE, assert_agree, assert_near, evaluate
from ops.systems import make_system, real

import torchff
from torchff import ops


@pytest.fixture(autouse=True)
def only_cuda(backend):
    if backend != "cuda":
        pytest.skip("needs --device cuda")


@each_precision
@each_case()
def test_the_cpu_kernels_agree(case, dtype):
    arguments, exclusions = case.arguments(dtype=dtype), make_system().exclusions.cpu()
    results = evaluate(case.operator, arguments)
    assert all(each.is_cuda for each in results.values())
    on_cpu = {name: v.cpu() if torch.is_tensor(v) else v for name, v in arguments.items()}
    with torch.device("cpu"):
        if case.on_clusters:  # each device has its own kind of list
            frame = on_cpu["coords"], on_cpu["box"], on_cpu["cutoff"]
            on_cpu["clusters"] = ops.cluster_list(*frame, SKIN, exclusions)
        expected = evaluate(case.operator, on_cpu)
    assert not any(each.is_cuda for each in expected.values())
    assert_agree(results, expected, 2 * TOLERANCE[dtype])  # both sides round


@each_case()
def test_a_cpu_tensor_among_cuda_ones(case):
    arguments, first = case.arguments(), case.schema_names[0]
    device = arguments[first].device
    for name, value in arguments.items():
        if not torch.is_tensor(value):
            continue
        message = f"^{name} must be on {device}, like {first}, got cpu$"
        if name == first:
            message = f"must be on cpu, like {first}, got {device}$"
        with pytest.raises(ValueError, match=message):
            case.operator(**arguments | {name: value.cpu()})
    case.check(arguments)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.float64, 1e-9)], ids=str
)
def test_replays_of_moving_water_agree_with_the_cpu(dtype, tolerance, capture, rng):
    model, coords, box, _ = torchff.water_box(2, dtype=dtype, device=torch.get_default_device())
    with torch.device("cpu"):
        on_cpu = torchff.water_box(2, dtype=dtype).model
    # In float32 the two may put a pair on either side of the cutoff, so leave no step there.
    for each in (model, on_cpu):
        term = each.terms["nonbonded"]
        term.switch_distance = 0.8
        term.electrostatics = torchff.PME(4.0, (36, 36, 36))
    model.energy_and_forces(coords, box)
    replay = capture(lambda: model.energy_and_forces(coords, box))
    for _ in range(6):
        # Whole molecules drift together, by half the skin in two steps, and atoms shake a little.
        coords += real(0.025 + rng.normal(0, 0.001, coords.shape), dtype)
        results = replay()
        with torch.device("cpu"):
            expected = on_cpu.energy_and_forces(coords.cpu(), box.cpu())
        for value, wanted in zip(results, expected, strict=True):
            assert_near(value, wanted, tolerance)


def test_work_goes_on_the_current_stream(build, coords, box, frames):
    model, moved, side = build(), frames[-1][0], torch.cuda.Stream()
    expected = build().energy_and_forces(moved, box)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        for _ in range(2):  # a first list, and new memory, would wait for the stream
            model.energy_and_forces(coords, box)
        # Kernels on another stream would run during this sleep, and see the old coordinates.
        torch.cuda._sleep(200_000_000)
        coords.copy_(moved)
        results = model.energy_and_forces(coords, box)
    side.synchronize()
    for value, wanted in zip(results, expected, strict=True):
        assert_near(value, wanted, TOLERANCE[torch.float64])


def test_an_error_on_a_side_stream_is_not_missed(coords, box):
    coords[3, 0] = torch.nan
    side = torch.cuda.Stream()
    charges = torch.ones_like(coords[:, 0])
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        energy = ops.pme_energy(coords, box, charges, [8, 8, 8], 3.0, 4, 1.0)
    with pytest.raises(ValueError, match="coords must be finite, got nan for atom 3"):
        ops.check_device()
    assert energy.isnan()
