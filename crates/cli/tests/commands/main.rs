//! The program, used as people use it.

mod calibrating;
mod converting;
mod defining;
mod dumping;
mod embedding;
mod inspecting;
mod keras;
mod manual;
mod migrating;
mod mlir;
mod packing;
mod recognizing;
mod running;
mod targeting;
mod timing;
mod verifying;
mod workspace;
