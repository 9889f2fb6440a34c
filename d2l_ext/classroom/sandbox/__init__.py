"""Run a submission in one sandbox, and its tests in another.

`forks` starts a `server` inside the walls that `bubblewrap` describes. It forks a `student` or a
`judge` for each run. Those two talk over a `link`, which carries only inert `values`.
"""
