"""Commands and benchmarks for working on Propbench."""
