from argparse import ArgumentTypeError

import pytest

from torchff.cli import quantities as read
from torchff.cli.quantities import Duration


@pytest.mark.parametrize(
    ("reader", "spellings", "value"),
    [
        (read.time, ["2fs", "2 fs", "0.002ps", "2e-6ns", "2FS", "+2.fs"], 0.002),
        (read.duration, ["1us", "1µs", "1μs", "1000ns"], Duration(1e6, "ps")),
        (read.duration, ["5000steps", "5e3 steps"], Duration(5000, "steps")),
        (read.duration_or_clock, ["15min", "900s", ".25h"], Duration(900, "s")),
        (read.length, ["1.2", "1.2nm", "12A", "12Å", "12\u212b"], 1.2),
        (read.temperature, ["310", "310K", "310 k"], 310),
        (read.pressure, ["1atm", "1.01325bar", "101.325kPa"], 1.01325),
        (read.rate, ["2", "2/ps", "2ps^-1", "2ps⁻¹", "2000/ns"], 2),
        (read.concentration, ["0.15M", "150mM"], 0.15),
        (read.stiffness, ["10kcal/mol/A^2", "10kcal/mol/Å²", "4184kJ/mol/nm2"], 4184),
    ],
)
def test_spellings_give_exactly_one_value(reader, spellings, value):
    assert [reader(text) for text in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read.time, "2", "a number with a unit, such as 2fs"),
        (read.duration, "1,5ns", "with a unit"),
        (read.duration, "5min", "fs, ps, ns, us, steps"),
        (read.duration, "2.5steps", "whole number"),
        (read.temperature, "25C", "such as 300K"),
        (read.temperature, "nan", "must be a number"),
        (read.length, "1e999", "finite"),
        (read.positive(read.time), "0fs", "positive"),
        (read.positive(read.duration, or_zero=True), "-1ps", "positive or zero"),
    ],
)
def test_bad_quantities(reader, text, message):
    with pytest.raises(ArgumentTypeError, match=message):
        reader(text)
