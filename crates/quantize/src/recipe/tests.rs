//! Which choice recipes give the operators of a small graph.
