from importlib.util import find_spec

from examples.installing import EXTENSIONS, install


def test_it_installs_and_passes_its_own_tests(tmp_path):
    output = install(EXTENSIONS / "buckingham", tmp_path).run_tests()
    assert ("3 passed" if find_spec("openmm") else "1 passed") in output
