//! Reads small graphs and damaged SavedModels, and checks what is said of them.

mod checkpoints;
mod graphs;
mod text;
