"""Forms of H that couple the coordinates, and the subproblem's solvers for them."""
