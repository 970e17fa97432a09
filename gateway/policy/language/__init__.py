"""The Polar subset: its parser, its checker, the expression tree and its back ends.

The subset has Polar's meaning, except that arithmetic is exact, so 0.1 + 0.2 = 0.3. Rules cannot
read JSON or binary columns, columns of a pack's own converting types, or a relation that is joined
by more than equal columns. Unknown names, mismatched types, unused helpers and invisible characters
are refused.

One rule, with its helpers written out, may have 2,000 parts, 40 levels, 16 nested parentheses, 6
nested lists, 8 steps in a path and 64 arithmetic operators. A chain of inherited roles may have 9
links.
"""
