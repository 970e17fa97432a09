"""Proves with Z3 what holds of a policy for every principal, row and argument.

`access_formulas` states what a policy allows as expression trees, `to_smt` writes those in SMT-LIB,
and `solver` finds values that make one true. `prove` checks the invariants with them.

Cycles through lists of lists, or many tests of one text against other fields, can leave the solver
without an answer.

The formulas are a second statement of the rules, independent of the engine. Tests compare the two.
"""
