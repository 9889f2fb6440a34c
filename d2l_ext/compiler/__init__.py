"""Record a rule once, lower it, and run it as machine code. docs/compiler.md is the tour."""
