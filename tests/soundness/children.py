"""Runs a function in a forked process, which may hang or die without taking the tests with it."""

import multiprocessing
import sys
import traceback

import pytest

PATIENCE = 300  # seconds: only a hang takes so long

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")


def in_child(function, *args):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def report():
        try:
            sender.send((function(*args), None))
        except BaseException:
            sender.send((None, traceback.format_exc()))

    child = context.Process(target=report)
    child.start()
    sender.close()
    try:
        assert receiver.poll(PATIENCE), "the child hangs"
        result, failure = receiver.recv()
    finally:
        child.kill()
        child.join()
    assert failure is None, failure
    return result
