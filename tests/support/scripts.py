"""Scripts that run the command with something changed."""

IN_A_PASS = """
import os, sys
from mpi4py import MPI
from ecsago_islands import pipeline
from ecsago_islands.cli import main

def changed(*arguments):
    if MPI.COMM_WORLD.rank == int(sys.argv[1]):
        os.truncate("t.npy", 0)
        raise RuntimeError("what a library makes of the changed file")
    return make_preset(*arguments)

make_preset, pipeline.make_preset = pipeline.make_preset, changed
sys.exit(main(["t.npy", "-o", "out.h5", "--backend", "cpu"]))
"""
